"""Run several Games of Life side by side, yielding after each generation."""

import asyncio
import random
from collections import Counter

Cell = tuple[int, int]
SIZE = 48


def step(alive: set[Cell]) -> set[Cell]:
    neighbours = Counter(
        ((x + dx) % SIZE, (y + dy) % SIZE)
        for x, y in alive
        for dx in (-1, 0, 1)
        for dy in (-1, 0, 1)
        if dx or dy
    )
    return {cell for cell, n in neighbours.items() if n == 3 or (n == 2 and cell in alive)}


async def simulate(seed: int, generations: int) -> int:
    rng = random.Random(seed)
    alive = {(x, y) for x in range(SIZE) for y in range(SIZE) if rng.random() < 0.35}
    for _ in range(generations):
        alive = step(alive)
        await asyncio.sleep(0)
    return len(alive)


async def main() -> None:
    print(await asyncio.gather(*(simulate(seed, 150) for seed in range(8))))


if __name__ == "__main__":
    asyncio.run(main())
