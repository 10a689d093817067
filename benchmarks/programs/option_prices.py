"""Price call options by Monte Carlo."""

import asyncio
import math
import random
import statistics
from typing import NamedTuple


class Option(NamedTuple):
    spot: float
    strike: float
    volatility: float
    years: float = 1.0
    rate: float = 0.03


async def price(option: Option, paths: int, seed: int) -> float:
    rng = random.Random(seed)
    drift = (option.rate - option.volatility**2 / 2) * option.years
    spread = option.volatility * math.sqrt(option.years)
    payoffs = []
    for _ in range(paths):
        final = option.spot * math.exp(drift + spread * rng.gauss(0, 1))
        payoffs.append(max(final - option.strike, 0.0))
    return math.exp(-option.rate * option.years) * statistics.fmean(payoffs)


async def main() -> None:
    book = [Option(100, strike, vol) for strike in (90, 100, 110, 120) for vol in (0.1, 0.2, 0.4)]
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(price(o, 120_000, seed)) for seed, o in enumerate(book)]
    for option, task in zip(book, tasks, strict=True):
        print(f"K={option.strike} vol={option.volatility}: {task.result():.4f}")


if __name__ == "__main__":
    asyncio.run(main())
