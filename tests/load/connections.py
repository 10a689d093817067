"""Very many connections, all open at once. The clients have a process of their own."""

import asyncio
import random
import resource
import struct
import sys

from tests.load.gauges import require
from tests.load.modes import MODES, run_strictly

ROUNDS = 3
CONNECTING_AT_ONCE = 100  # Well within the listener's backlog.


def message(number, turn, sender):
    """Its own bytes for every message. One in a hundred is larger than a socket takes at once."""
    choose = random.Random(f"{number} {turn} {sender}")
    return choose.randbytes(choose.randint(1, 600_000 if choose.random() < 0.01 else 4000))


async def converse(reader, writer, number, me, peer):
    """Return how many bytes were checked."""
    checked = 0
    for turn in range(ROUNDS):
        writer.write(message(number, turn, me))
        expected = message(number, turn, peer)
        require(await reader.readexactly(len(expected)) == expected, f"wrong bytes on {number}")
        checked += len(expected)
        await writer.drain()
    writer.write_eof()
    require(await reader.read() == b"", f"extra bytes on {number}")
    writer.close()
    await writer.wait_closed()
    return checked


def allow_descriptors(count):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    require(
        count + 100 <= hard, f"raise the hard limit on descriptors to {count + 100} (ulimit -n)"
    )
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, count + 100), hard))


async def serve(count, mode):
    _, start = MODES[mode]
    accepted = asyncio.Queue()

    async def answer(reader, writer):
        (number,) = struct.unpack("I", await reader.readexactly(4))
        return number, await converse(reader, writer, number, "server", "client")

    async def accept_all():
        return [await accepted.get() for _ in range(count)]

    async def run_clients(port):
        arguments = "-m", __name__, str(port), str(count), mode
        clients = await asyncio.create_subprocess_exec(sys.executable, *arguments)
        require(await clients.wait() == 0, "the clients failed")

    listening = asyncio.start_server(
        lambda *ends: accepted.put_nowait(ends), "127.0.0.1", 0, backlog=1024
    )
    async with await listening as server, asyncio.TaskGroup() as group:
        group.create_task(run_clients(server.sockets[0].getsockname()[1]))
        # Nobody is answered until all have connected.
        results = dict(await asyncio.gather(*(start(answer(*ends)) for ends in await accept_all())))
    require(sorted(results) == list(range(count)), "a connection was lost or repeated")
    return {"mb_checked_by_server": round(sum(results.values()) / 2**20)}


async def call(port, count, mode):
    _, start = MODES[mode]
    connecting = asyncio.Semaphore(CONNECTING_AT_ONCE)

    async def client(number):
        async with connecting:
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(struct.pack("I", number))
        await converse(reader, writer, number, "client", "server")

    await asyncio.gather(*(start(client(number)) for number in range(count)))


def connections(count, mode):
    allow_descriptors(count)
    return run_strictly(serve(count, mode), workers=4, **MODES[mode][0])


if __name__ == "__main__":
    port, count, mode = sys.argv[1:]
    run_strictly(call(int(port), int(count), mode), workers=4, **MODES[mode][0])
