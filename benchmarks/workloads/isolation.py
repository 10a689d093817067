"""Plain gathers of 24 tasks that share nothing, timed on their first run."""

import asyncio
import hashlib
import json
import math
import random
import time
import zlib
from collections.abc import Coroutine, Iterable
from typing import Any

from .harness import Sample, check

TASKS = 24


async def _first_run(coroutines: Iterable[Coroutine[Any, Any, Any]]) -> tuple[list[Any], Sample]:
    start = time.perf_counter()
    results = await asyncio.gather(*coroutines)
    return results, {"rate": TASKS / (time.perf_counter() - start)}


def is_prime(number: int) -> bool:
    if number < 2:
        return False
    return all(number % divisor for divisor in range(2, math.isqrt(number) + 1))


async def count_primes(start: int, stop: int) -> int:
    return sum(1 for number in range(start, stop) if is_prime(number))


async def primes() -> Sample:
    width = 300_000 // TASKS
    counts, sample = await _first_run(
        count_primes(index * width, (index + 1) * width) for index in range(TASKS)
    )
    check(sum(counts), 25_997)
    return sample


async def digest_document(seed: int) -> str:
    rows = [{"id": seed + n, "name": f"user-{n}", "tags": [n % 7, n % 11]} for n in range(15_000)]
    return hashlib.sha256(json.dumps(rows).encode()).hexdigest()


async def documents() -> Sample:
    digests, sample = await _first_run(digest_document(index % 3) for index in range(TASKS))
    check(digests, [await digest_document(seed) for seed in range(3)] * (TASKS // 3))
    return sample


async def digest(data: bytes) -> str:
    return hashlib.sha512(data).hexdigest()


async def hashing() -> Sample:
    data = random.Random(0).randbytes(1 << 20) * 10
    digests, sample = await _first_run(digest(data) for _ in range(TASKS))
    check(digests, [await digest(data)] * TASKS)
    return sample


async def compress(data: bytes) -> bytes:
    return zlib.compress(data)


async def compressing() -> Sample:
    data = random.Random(0).randbytes(200_000).hex().encode()
    packed, sample = await _first_run(compress(data) for _ in range(TASKS))
    check(packed, [await compress(data)] * TASKS)
    return sample
