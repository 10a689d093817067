"""What doing nothing costs. Memory is resident memory, read from Linux's /proc."""

import asyncio
import gc
import resource
import socket
import time
from pathlib import Path

from .harness import HOST, SECONDS, Sample, check
from .network import Echo


def _resident_bytes() -> int:
    gc.collect()
    # statm is cheaper, but the kernel only approximates it.
    lines = Path("/proc/self/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith("Anonymous:"))


async def tasks() -> Sample:
    count = 50_000

    async def sleeper() -> None:
        await asyncio.sleep(3600)

    before = _resident_bytes()
    sleepers = [asyncio.create_task(sleeper()) for _ in range(count)]
    await asyncio.sleep(0)
    used = _resident_bytes() - before
    check(sum(task.cancel() for task in sleepers), count)
    return {"bytes": used / count}


async def connections() -> Sample:
    """The server's end of connections that have each echoed one message."""
    count, group = 2000, 50
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 3 * count), hard))
    loop = asyncio.get_running_loop()
    server = await loop.create_server(Echo, HOST, 0)
    address = server.sockets[0].getsockname()
    clients = [socket.socket() for _ in range(group + count)]

    def connect(some: list[socket.socket]) -> None:
        for client in some:
            client.connect(address)
            client.sendall(b"ping")
            check(client.recv(4), b"ping")

    await asyncio.to_thread(connect, clients[:group])  # Costs paid once are not counted.
    before = _resident_bytes()
    await asyncio.to_thread(connect, clients[group:])
    used = _resident_bytes() - before
    for client in clients:
        client.close()
    server.close()
    return {"bytes": used / count}


async def idle() -> Sample:
    """A listening server with a far timer, after every kind of thread has had some work."""
    loop = asyncio.get_running_loop()
    server = await loop.create_server(Echo, HOST, 0)
    loop.call_later(3600, server.close)
    await asyncio.to_thread(abs, 0)
    spawn = getattr(loop, "spawn", loop.create_task)
    await asyncio.gather(*(spawn(asyncio.sleep(0.01)) for _ in range(10)))
    await asyncio.sleep(0.05)

    cpu, start = time.process_time(), time.perf_counter()
    await asyncio.sleep(2 * SECONDS)
    share = (time.process_time() - cpu) / (time.perf_counter() - start)
    server.close()
    return {"cpu": share * 100}
