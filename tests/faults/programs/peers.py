"""Peers that reset, never read or never stop, and descriptors closed behind the loop's back."""

import asyncio
import os
import socket
import ssl

from tests.faults.programs.stage import outcome, say
from tests.io.support import noise, reset, tcp_pair

CHUNK = noise(20_000)
WRITERS = 4


async def connect(security):
    """The streams of both ends."""
    loop, (near, far) = asyncio.get_running_loop(), tcp_pair()
    client, server = {}, {}
    if security == "tls":
        import trustme

        authority = trustme.CA()
        client = {"ssl": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), "server_hostname": "localhost"}
        server = {"ssl": ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)}
        authority.configure_trust(client["ssl"])
        authority.issue_cert("localhost").configure_cert(server["ssl"])
    accepted = loop.create_future()
    protocol = asyncio.StreamReaderProtocol(
        asyncio.StreamReader(), lambda *ends: accepted.set_result(ends)
    )
    ends, _ = await asyncio.gather(
        asyncio.open_connection(sock=near, **client),
        loop.connect_accepted_socket(lambda: protocol, far, **server),
    )
    return ends, await accepted


class Flood:
    """Tasks that write for as long as flow control lets them."""

    def __init__(self, stage, writer):
        self.writer, self.counts, self.ending = writer, [0] * WRITERS, False
        self.tasks = [stage.start(outcome(self.pour(number))) for number in range(WRITERS)]

    async def pour(self, number):
        while not self.ending:
            self.writer.write(CHUNK)
            self.counts[number] += 1
            await self.writer.drain()
            await asyncio.sleep(0)

    async def until_held_back(self):
        before, (_, high) = None, self.writer.transport.get_write_buffer_limits()
        while (
            before != sum(self.counts) or self.writer.transport.get_write_buffer_size() < high / 4
        ):
            before = sum(self.counts)
            assert before * len(CHUNK) < 4 << 20, "nothing holds the writers back"
            await asyncio.sleep(0.02)


async def never_reads(stage, security):
    """The far end's task does not read, so its transport must stop too. Then it catches up."""
    (_, writer), (reader, far_writer) = await connect(security)
    flood = Flood(stage, writer)
    await flood.until_held_back()
    flood.ending = True
    reading = stage.start(reader.read())
    await asyncio.gather(*flood.tasks)
    writer.close()
    say("all arrived:", await reading == CHUNK * sum(flood.counts))
    far_writer.close()


async def resets(stage, security):
    """While one task reads and others wait to write."""
    (reader, writer), (_, far_writer) = await connect(security)
    flood = Flood(stage, writer)
    reading = stage.start(outcome(reader.read()))
    await flood.until_held_back()
    far = socket.socket(fileno=os.dup(far_writer.get_extra_info("socket").fileno()))
    far_writer.transport.abort()
    reset(far)
    say(*set(await asyncio.gather(reading, *flood.tasks, outcome(writer.wait_closed()))))
    await stage.still_works()


async def socket_closed_behind_the_loop(stage):
    near, far = tcp_pair()
    reader, writer = await asyncio.open_connection(sock=near)
    reading = stage.start(outcome(reader.read()))

    async def close_and_write():
        near.close()
        writer.write(b"x")

    await stage.start(close_and_write())
    say(
        await reading,
        await outcome(writer.wait_closed()),
        await asyncio.get_running_loop().sock_recv(far, 1),
    )
    await stage.still_works()


def poller_closed_behind_the_loop(stage):
    async def main():
        await stage.get_busy()
        for name in os.listdir("/proc/self/fd"):
            if os.path.realpath(f"/proc/self/fd/{name}").endswith("[eventpoll]"):
                os.close(int(name))
        await asyncio.sleep(3600)

    os.environ["WSLOOP_POLLER"] = "epoll"
    stage.run(main())
