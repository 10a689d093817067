"""Validate batches of incoming events, with pydantic."""

import asyncio
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field, ValidationError, field_validator


class Item(BaseModel):
    sku: str = Field(pattern=r"^[A-Z]{2}-\d+$")
    quantity: int = Field(gt=0)


class Event(BaseModel):
    id: int
    email: str
    at: datetime
    items: list[Item]

    @field_validator("email")
    @classmethod
    def normalise(cls, value: str) -> str:
        return value.strip().lower()


async def receive(batch: int) -> list[dict[str, Any]]:
    await asyncio.sleep(0.002)
    return [
        {
            "id": str(batch * 10_000 + n),
            "email": f" User{n}@Example.com",
            "at": f"2025-03-{n % 28 + 1:02}T12:00:00Z",
            "items": [{"sku": f"AB-{n + k}", "quantity": (n + k + batch) % 50} for k in range(3)],
        }
        for n in range(3000)
    ]


async def ingest(batch: int) -> tuple[int, int]:
    size = rejected = 0
    for raw in await receive(batch):
        try:
            size += len(Event.model_validate(raw).model_dump_json())
        except ValidationError:
            rejected += 1
    return size, rejected


async def main() -> None:
    results = await asyncio.gather(*(ingest(batch) for batch in range(16)))
    print(sum(size for size, _ in results), "bytes stored")
    print(sum(rejected for _, rejected in results), "events rejected")


if __name__ == "__main__":
    asyncio.run(main())
