"""Packages that patch the standard library. Each program prints the same on both loops."""

import textwrap

import pytest

from tests import programs


@pytest.fixture(params=["asyncio", "wsloop"])
def output(request, tmp_path):
    def output(package, source):
        programs.require(package)
        source = textwrap.dedent(source).replace("LOOP", request.param)
        programs.write(tmp_path / "app.py", source)
        return programs.output("-W", "ignore", "app.py", cwd=tmp_path)

    return output


GREEN = {
    "gevent": "from gevent import monkey, spawn; monkey.patch_all()",
    "eventlet": "from eventlet import monkey_patch, spawn; monkey_patch()",
}


@pytest.mark.parametrize("poller", ["epoll", "poll"])
@pytest.mark.parametrize("package", GREEN)
def test_green_threads(output, package, poller, monkeypatch):
    source = f"""
        {GREEN[package]}
        import asyncio, hashlib, os, socket, time, LOOP

        os.environ["WSLOOP_POLLER"] = "{poller}"

        async def echo(reader, writer):
            writer.write(await reader.read(5))
            writer.close()

        def green_client(address, loop, answered):
            with socket.create_connection(address) as sock:
                sock.sendall(b"green")
                loop.call_soon_threadsafe(answered.set_result, sock.recv(5))

        async def heavy():
            return hashlib.sha256(bytes(4_000_000)).digest()

        async def main():
            loop = asyncio.get_running_loop()
            async with await asyncio.start_server(echo, "127.0.0.1", 0) as server:
                answered = loop.create_future()
                spawn(green_client, server.sockets[0].getsockname(), loop, answered)
                print(await answered)  # The greenlet runs only if the loop's sleep lets it.
            print(len(set(await asyncio.gather(*(heavy() for _ in range(8))))))
            # A timer, as asyncio itself misses these wake-ups from Python 3.14.3.
            ticker = asyncio.create_task(tick())
            print(await asyncio.gather(*(asyncio.to_thread(time.sleep, 0.001) for _ in range(3))))
            print(await getattr(loop, "spawn", loop.create_task)(asyncio.sleep(0, "spawned")))
            ticker.cancel()

        async def tick():
            while True:
                await asyncio.sleep(0.01)

        LOOP.run(main())
    """
    assert output(package, source) == "b'green'\n1\n[None, None, None]\nspawned\n"


def test_gevent_patches_after_the_import_and_interrupts_a_sleep(output):
    source = """
        import asyncio, LOOP
        import gevent.monkey

        gevent.monkey.patch_all()
        loop = LOOP.new_event_loop()
        try:
            with gevent.Timeout(0.01):
                loop.run_forever()
        except gevent.Timeout:
            print("interrupted")
        print(loop.run_until_complete(asyncio.sleep(0.001, "usable")))
        loop.close()
    """
    assert output("gevent", source) == "interrupted\nusable\n"


def test_freezegun(output):
    source = """
        import asyncio, freezegun, LOOP

        async def main():
            loop = asyncio.get_running_loop()
            with freezegun.freeze_time("2020-01-01") as frozen:
                began, sleeping = loop.time(), asyncio.create_task(asyncio.sleep(3600))
                await asyncio.sleep(0)
                frozen.tick(3601)
                await sleeping
                print(loop.time() - began)
            with freezegun.freeze_time("2020-01-01", real_asyncio=True):
                print(await asyncio.sleep(0.001, "real"))

        LOOP.run(main())
    """
    assert output("freezegun", source) == "3601.0\nreal\n"


def test_aiotools_virtual_clock(output):
    source = """
        import asyncio, aiotools, LOOP

        async def main():
            loop = asyncio.get_running_loop()
            with aiotools.VirtualClock().patch_loop():
                await asyncio.gather(asyncio.sleep(3600), asyncio.sleep(60))
                print(loop.time())

        LOOP.run(main())
    """
    assert output("aiotools", source) == "3600.0\n"


def test_looptime(output):
    source = """
        import asyncio, looptime, LOOP

        loop = looptime.patch_event_loop(LOOP.new_event_loop(), start=0)
        loop.run_until_complete(asyncio.sleep(3600))
        print(loop.time())
        loop.close()
    """
    assert output("looptime", source) == "3600.0\n"


def test_mocket(output):
    source = """
        import asyncio, LOOP
        from mocket import Mocket, MocketEntry, Mocketizer

        async def main():
            with Mocketizer(strict_mode=True):
                Mocket.register(MocketEntry(("127.0.0.1", 1), [b"mocked\\n"]))
                reader, writer = await asyncio.open_connection("127.0.0.1", 1)
                writer.write(b"request")
                print(await reader.readline())
                writer.close()

        LOOP.run(main())
    """
    assert output("mocket", source) == "b'mocked\\n'\n"


def test_blockbuster_blames_only_the_program(output):
    source = """
        import asyncio, hashlib, time, LOOP
        from blockbuster import BlockingError, blockbuster_ctx

        async def heavy():
            return hashlib.sha256(bytes(4_000_000)).digest()

        async def blocking():
            time.sleep(0.002)

        async def main():
            with blockbuster_ctx():
                await asyncio.gather(*(heavy() for _ in range(12)))
                await asyncio.to_thread(time.sleep, 0.001)
                found = await asyncio.gather(*(blocking() for _ in "123"), return_exceptions=True)
                print([type(each) is BlockingError for each in found])

        LOOP.run(main())
    """
    assert output("blockbuster", source) == "[True, True, True]\n"


def test_a_debugger_that_replaces_the_loops_turns(output):
    """PyCharm carries a copy of nest_asyncio that does not look for the original's mark."""
    source = """
        import asyncio, socket, LOOP, nest_asyncio2

        nest_asyncio2.hasattr = lambda thing, name: name != "_nest_patched" and hasattr(thing, name)
        loop = LOOP.new_event_loop()
        nest_asyncio2.apply(loop)
        assert type(loop)._run_once.__module__ == "nest_asyncio2"

        async def inner():
            near, far = socket.socketpair()
            reader, writer = await asyncio.open_connection(sock=near)
            loop.call_later(0.001, far.send, b"x")
            got = await reader.read(1) + await asyncio.to_thread(bytes, b"y")
            writer.close(), far.close()
            return got

        async def main():
            print(await inner(), loop.run_until_complete(inner()))

        loop.run_until_complete(main())
        loop.close()
    """
    assert output("nest_asyncio2", source) == "b'xy' b'xy'\n"
