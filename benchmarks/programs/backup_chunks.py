"""Compress, checksum and upload the chunks of a backup, a few at a time."""

import asyncio
import gzip
import hashlib
import logging

logger = logging.getLogger(__name__)


def read_chunk(index: int) -> bytes:
    rows = (f"{index},{n},{n * n % 9973},customer-{n % 311}\n" for n in range(25_000))
    return "".join(rows).encode()


class Uploader:
    def __init__(self, limit: int) -> None:
        self.semaphore = asyncio.Semaphore(limit)
        self.manifest: dict[int, str] = {}
        self.sent = 0

    async def upload(self, index: int) -> None:
        async with self.semaphore:
            packed = gzip.compress(read_chunk(index), compresslevel=6, mtime=0)
            self.manifest[index] = hashlib.sha256(packed).hexdigest()
            await asyncio.sleep(0.002)
            self.sent += len(packed)
            logger.debug("chunk %d: %d bytes", index, len(packed))


async def main() -> None:
    uploader = Uploader(limit=4)
    await asyncio.gather(*(uploader.upload(index) for index in range(24)))
    for index, digest in sorted(uploader.manifest.items()):
        print(index, digest[:16])
    print(uploader.sent, "bytes")


if __name__ == "__main__":
    asyncio.run(main())
