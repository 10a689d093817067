"""A pool of workers takes numbers from a queue, and factors them."""

import asyncio


def factor(n: int) -> list[int]:
    factors = []
    divisor = 2
    while divisor * divisor <= n:
        while n % divisor == 0:
            factors.append(divisor)
            n //= divisor
        divisor += 1
    if n > 1:
        factors.append(n)
    return factors


async def worker(queue: asyncio.Queue[int], results: dict[int, list[int]]) -> None:
    while True:
        number = await queue.get()
        results[number] = factor(number)
        queue.task_done()


async def main() -> None:
    queue: asyncio.Queue[int] = asyncio.Queue(maxsize=8)
    results: dict[int, list[int]] = {}
    workers = [asyncio.create_task(worker(queue, results)) for _ in range(4)]
    for number in range(10**11, 10**11 + 150):
        await queue.put(number)
    await queue.join()
    for task in workers:
        task.cancel()
    for number, factors in sorted(results.items()):
        print(number, "=", " * ".join(map(str, factors)))


if __name__ == "__main__":
    asyncio.run(main())
