"""Summarise each region's CSV export, printing as each one is done."""

import asyncio
import csv
import io
import statistics
from itertools import groupby
from operator import itemgetter

REGIONS = ["north", "south", "east", "west", "centre", "coast", "islands", "online"]


def export(region: str) -> str:
    out = io.StringIO()
    writer = csv.writer(out)
    writer.writerow(["product", "units", "price"])
    for n in range(30_000):
        writer.writerow([f"P{n * len(region) % 7}", n % 13 + 1, round(5 + n % 400 / 7, 2)])
    return out.getvalue()


async def summarise(region: str) -> None:
    rows = sorted(csv.DictReader(io.StringIO(export(region))), key=itemgetter("product"))
    for product, group in groupby(rows, key=itemgetter("product")):
        revenue = [int(row["units"]) * float(row["price"]) for row in group]
        median, deviation = statistics.median(revenue), statistics.stdev(revenue)
        print(f"{region:8} {product} median {median:8.2f} deviation {deviation:8.2f}")


async def main() -> None:
    await asyncio.gather(*(summarise(region) for region in REGIONS))


if __name__ == "__main__":
    asyncio.run(main())
