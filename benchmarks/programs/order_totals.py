"""Fetch pages of orders as JSON, and total them by month."""

import asyncio
import json
from collections import defaultdict
from datetime import date, timedelta
from decimal import Decimal

TAX = Decimal("1.19")


async def fetch_page(page: int) -> str:
    await asyncio.sleep(0.005)
    orders = [
        {
            "id": page * 10_000 + n,
            "day": (date(2024, 1, 1) + timedelta(days=(page + n) % 365)).isoformat(),
            "lines": [{"price": f"{n % 90 + k}.99", "quantity": k + 1} for k in range(3)],
        }
        for n in range(3000)
    ]
    return json.dumps({"orders": orders})


async def total_page(page: int) -> dict[str, Decimal]:
    totals: dict[str, Decimal] = defaultdict(Decimal)
    for order in json.loads(await fetch_page(page))["orders"]:
        month = date.fromisoformat(order["day"]).strftime("%Y-%m")
        net = sum(Decimal(line["price"]) * line["quantity"] for line in order["lines"])
        totals[month] += (net * TAX).quantize(Decimal("0.01"))
    return totals


async def main() -> None:
    year: dict[str, Decimal] = defaultdict(Decimal)
    for finished in asyncio.as_completed([total_page(page) for page in range(20)]):
        for month, amount in (await finished).items():
            year[month] += amount
    for month in sorted(year):
        print(month, year[month])


if __name__ == "__main__":
    asyncio.run(main())
