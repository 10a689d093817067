"""Stacks, descriptors and forks: a process has the same room on wsloop as on asyncio."""

import os
import resource
import sys

import pytest

from tests import programs

POLLERS = ["epoll", "io_uring", "poll"]


@pytest.fixture
def output(tmp_path):
    def output(source, *arguments, **options):
        programs.write(tmp_path / "app.py", source)
        with programs.started("app.py", *arguments, cwd=tmp_path, **options) as process:
            result = programs.finish(process)
        assert (result.returncode, result.stderr) == (0, ""), result.stdout + result.stderr
        return result.stdout

    return output


DEEP = """
    import resource, sys, threading, wsloop

    def nest(depth):  # Through C, so that it uses the thread's stack.
        return depth and 1 + sum(map(nest, [depth - 1]))

    async def task():
        assert threading.current_thread().name.startswith("wsloop-worker")
        return nest(depth)

    async def main():
        print(nest(depth) == await wsloop.spawn(task()) == depth, threading.stack_size())

    how = sys.argv[1]
    depth = {"small": 2000, "unlimited": 30_000}.get(how, 60_000)
    sys.setrecursionlimit(10**6)
    if how == "raised":
        hard = resource.getrlimit(resource.RLIMIT_STACK)[1]
        resource.setrlimit(resource.RLIMIT_STACK, (1 << 28, hard))
    if how == "small":
        threading.stack_size(1 << 17)
    if how == "thread":
        threading.stack_size(1 << 28)
        thread = threading.Thread(target=lambda: threading.stack_size(0) and wsloop.run(main()))
        thread.start()
        thread.join()
    else:
        wsloop.run(main())
"""


@pytest.mark.parametrize("how", ["raised", "small", "unlimited", "thread"])
def test_a_worker_recurses_as_deep_as_the_calling_thread(output, how):
    if how != "small" and (3, 12) <= sys.version_info < (3, 14):
        pytest.skip("these versions limit recursion through C by a count")
    if how == "raised" and sys.version_info >= (3, 14):
        how = "raised at the start"  # The interpreter measures the stack once.
    if how != "small" and resource.getrlimit(resource.RLIMIT_STACK)[1] != resource.RLIM_INFINITY:
        pytest.skip("the hard limit on stacks is too low")

    def set_limit():
        limit = {"unlimited": resource.RLIM_INFINITY, "raised at the start": 1 << 28}.get(how)
        if limit is not None:
            resource.setrlimit(resource.RLIMIT_STACK, (limit, resource.RLIM_INFINITY))

    setting = 1 << 17 if how == "small" else 0
    assert output(DEEP, how, preexec_fn=set_limit) == f"True {setting}\n"


def test_it_is_known_when_the_calling_thread_has_outgrown_the_workers(output):
    source = """
        import asyncio, resource, wsloop
        from wsloop._scheduler.launch import workers_are_deep_enough

        async def main():
            await wsloop.spawn(asyncio.sleep(0))
            print(workers_are_deep_enough())
            resource.setrlimit(resource.RLIMIT_STACK, (32 << 20, hard))
            print(workers_are_deep_enough())

        hard = resource.getrlimit(resource.RLIMIT_STACK)[1]
        resource.setrlimit(resource.RLIMIT_STACK, (8 << 20, hard))
        wsloop.run(main())
        print(workers_are_deep_enough())
    """
    assert output(source) == "True\nFalse\nTrue\n"


@pytest.mark.parametrize("poller", POLLERS)
def test_every_descriptor_up_to_the_limit_is_served_before_a_timer(output, poller):
    source = """
        import asyncio, contextlib, os, resource, socket, sys, wsloop

        class Idle(asyncio.Protocol):
            def data_received(self, data):
                order.append(data)

        async def main():
            loop, transports = asyncio.get_running_loop(), []
            with contextlib.suppress(OSError):
                while True:
                    for sock in socket.socketpair():
                        transports.append((await loop.create_connection(Idle, sock=sock))[0])
            with contextlib.suppress(OSError):
                os.dup(1)
            for transport in transports:
                transport.write(b"x")
            expired = loop.create_future()
            loop.call_at(0, lambda: expired.set_result(len(order)))
            print(await expired == len(transports) > limit - 20)
            await asyncio.to_thread(int)
            resource.setrlimit(resource.RLIMIT_NOFILE, (64, hard))  # Open ones stay usable.
            order.clear()
            transports[-1].write(b"late")
            while not order:
                await asyncio.sleep(0.001)
            print(*order)
            for transport in transports:
                transport.close()

        order, hard = [], resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        limit = min(hard, 2500)
        resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
        os.environ["WSLOOP_POLLER"] = sys.argv[1]
        wsloop.run(main())
    """
    assert output(source, poller) == "True\nb'late'\n"


@pytest.mark.skipif(not os.path.exists("/proc/self/fd"), reason="lists descriptors")
@pytest.mark.parametrize("spare", ["spare", "full"])
@pytest.mark.parametrize("poller", POLLERS)
def test_a_forked_child_shares_none_of_the_loops_descriptors(output, poller, spare):
    source = """
        import asyncio, contextlib, fcntl, os, resource, signal, sys, wsloop

        def descriptors():
            return {fd for fd in range(64) if os.path.exists(f"/proc/self/fd/{fd}")}

        def is_marked(fd):  # Status flags belong to the open file, which a fork shares.
            return bool(fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_APPEND)

        async def hear_a_signal():
            heard = asyncio.Event()
            loop.add_signal_handler(signal.SIGUSR1, heard.set)
            await asyncio.to_thread(os.kill, os.getpid(), signal.SIGUSR1)
            await heard.wait()

        os.environ["WSLOOP_POLLER"] = sys.argv[1]
        before = descriptors()
        loop = wsloop.new_event_loop()
        loops = descriptors() - before
        for fd in loops:
            fcntl.fcntl(fd, fcntl.F_SETFL, fcntl.fcntl(fd, fcntl.F_GETFL) | os.O_APPEND)
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        with contextlib.suppress(OSError):
            while sys.argv[2] == "full":
                os.dup(0)
        if child := os.fork():
            os.waitpid(child, 0)
        print(len(loops) >= 3, {is_marked(fd) for fd in loops & descriptors()})
        loop.run_until_complete(hear_a_signal())
        loop.close()
    """
    assert output(source, poller, spare) == "True {False}\nTrue {True}\n"
