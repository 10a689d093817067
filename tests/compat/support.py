import asyncio
import contextlib
import sys

import pytest


def since(*version):
    return pytest.mark.skipif(sys.version_info < version, reason=f"asyncio has it from {version}")


async def until(condition):
    while not condition():
        await asyncio.sleep(0.001)


async def echo(reader, writer):
    with contextlib.closing(writer):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()


async def exchange(reader, writer, message=b"ping"):
    """Send a message to `echo`, return its answer, and hang up."""
    writer.write(message)
    answer = await reader.readexactly(len(message))
    writer.close()
    await writer.wait_closed()
    return answer


def address_of(server):
    return server.sockets[0].getsockname()[:2]
