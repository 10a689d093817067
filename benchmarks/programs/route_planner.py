"""Find the shortest routes from several depots over one road network."""

import asyncio
import heapq
import random


class Roads:
    def __init__(self, towns: int) -> None:
        rng = random.Random(1)
        self.edges: dict[int, list[tuple[int, int]]] = {
            town: [(rng.randrange(towns), rng.randint(1, 99)) for _ in range(5)]
            for town in range(towns)
        }

    def distances(self, start: int) -> dict[int, int]:
        best = {start: 0}
        heap = [(0, start)]
        while heap:
            so_far, town = heapq.heappop(heap)
            if so_far > best[town]:
                continue
            for neighbour, length in self.edges[town]:
                if so_far + length < best.get(neighbour, float("inf")):
                    best[neighbour] = so_far + length
                    heapq.heappush(heap, (so_far + length, neighbour))
        return best


async def survey(roads: Roads, depot: int) -> str:
    best = roads.distances(depot)
    farthest = max(best, key=best.__getitem__)
    return f"depot {depot}: reaches {len(best)}, farthest is {farthest} at {best[farthest]} km"


async def main() -> None:
    roads = Roads(8000)
    tasks = [asyncio.create_task(survey(roads, depot)) for depot in range(36)]
    for task in tasks:
        print(await task)


if __name__ == "__main__":
    asyncio.run(main())
