"""Parse several servers' access logs, and report the busiest paths and the error rate."""

import asyncio
import random
import re
from collections import Counter

LINE = re.compile(r'(?P<ip>\S+) - - \[[^]]+\] "(\w+) (?P<path>\S+) [^"]+" (?P<status>\d+) (\d+)')
PATHS = ["/", "/login", "/cart", "/search?q=shoes", "/api/items/17", "/static/app.js"]


async def download_log(server: int) -> str:
    await asyncio.sleep(0.01)
    rng = random.Random(server)
    return "\n".join(
        f"10.0.{rng.randrange(4)}.{rng.randrange(256)} - - [01/Mar/2025:10:00:00 +0000] "
        f'"GET {rng.choice(PATHS)} HTTP/1.1" {rng.choice([200, 200, 200, 404, 500])} 512'
        for _ in range(20_000)
    )


async def analyse(server: int) -> tuple[Counter[str], int]:
    text = await download_log(server)
    paths: Counter[str] = Counter()
    errors = 0
    for line in text.splitlines():
        match = LINE.match(line)
        if not match:
            continue
        paths[match["path"].split("?")[0]] += 1
        if int(match["status"]) >= 500:
            errors += 1
    return paths, errors


async def main() -> None:
    results = await asyncio.gather(*[analyse(server) for server in range(12)])
    total = sum((paths for paths, _ in results), Counter())
    for path, hits in total.most_common(5):
        print(f"{hits:8} {path}")
    print(f"error rate: {sum(errors for _, errors in results) / total.total():.2%}")


if __name__ == "__main__":
    asyncio.run(main())
