"""The guard beside other tools, and `--stats`. Each case has a process to itself."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import sysconfig
import textwrap
import urllib.request
from pathlib import Path

import pytest

import wsloop

ENVIRONMENT = {**os.environ, "PYTHONPATH": str(Path(wsloop.__file__).parents[1])}
needs_monitoring = pytest.mark.skipif(sys.version_info < (3, 12), reason="no sys.monitoring")

APP = """\
import asyncio, wsloop

async def work(lock):
    for _ in range(50):
        async with lock:
            await asyncio.sleep(0)
        assert not asyncio.get_running_loop()._home.lock.held()
    return 1

async def main():
    lock = asyncio.Lock()
    print("total", sum(await asyncio.gather(*[work(lock) for _ in range(8)])))

wsloop.run(main(), parallel=True, workers=4)
"""


def python(directory, *arguments, source=APP):
    (directory / "app.py").write_text(textwrap.dedent(source))
    command = [sys.executable, *arguments]
    result = subprocess.run(
        command, cwd=directory, env=ENVIRONMENT, capture_output=True, text=True, timeout=50
    )
    assert result.returncode == 0, result.stderr
    return result


@pytest.mark.slow
@pytest.mark.parametrize("core", ["ctrace", pytest.param("sysmon", marks=needs_monitoring)])
def test_coverage_sees_every_line_run_on_workers(tmp_path, core):
    (tmp_path / ".coveragerc").write_text(f"[run]\ncore = {core}\ninclude = app.py")
    assert python(tmp_path, "-m", "coverage", "run", "app.py").stdout == "total 8\n"
    report = json.loads(python(tmp_path, "-m", "coverage", "json", "-q", "-o", "-").stdout)
    assert report["totals"]["percent_covered"] == 100


def test_cprofile_works(tmp_path):
    output = python(tmp_path, "-m", "cProfile", "app.py").stdout
    assert output.startswith("total 8\n")
    assert re.search(r"app\.py:\d+\(main\)", output)


@needs_monitoring
def test_no_free_tool_id_is_a_clear_error(tmp_path):
    source = """
        import asyncio, sys, wsloop
        for number in range(6):
            sys.monitoring.use_tool_id(number, f"tool{number}")

        async def main():
            await wsloop.spawn(asyncio.sleep(0))

        for parallel in (True, "auto"):
            try:
                wsloop.run(main(), parallel=parallel)
            except RuntimeError as error:
                print(error)
        sys.monitoring.free_tool_id(3)
        wsloop.run(main())
    """
    errors = python(tmp_path, "app.py", source=source).stdout.splitlines()
    assert len(errors) == 2
    for error in errors:
        assert re.search(r"tool id .* in use \(tool0, .*tool5\); stop one", error)


def test_hooks_are_only_there_while_a_loop_needs_them(tmp_path):
    source = """
        import asyncio, gc, sys, threading, wsloop

        def hooks():
            monitoring = getattr(sys, "monitoring", None)
            tools = [monitoring.get_tool(number) for number in range(6)] if monitoring else []
            return bool(any(tools) or gc.callbacks or sys.getprofile() or sys.gettrace())

        async def main():
            await asyncio.gather(asyncio.sleep(0.001), asyncio.sleep(0))
            print(hooks(), threading.active_count())
            await wsloop.spawn(asyncio.sleep(0))
            print(hooks())

        wsloop.run(main())
        print(hooks(), threading.active_count())
    """
    assert python(tmp_path, "app.py", source=source).stdout == "False 1\nTrue\nFalse 1\n"


def test_reading_a_package_does_not_trip_a_detector_of_blocking_calls(tmp_path):
    source = """
        import asyncio, sys, anyio, wsloop

        def detect(event, arguments):
            if event in ("open", "os.scandir") and asyncio._get_running_loop():
                raise RuntimeError(f"blocking call: {event} {arguments}")

        async def main():
            sys.addaudithook(detect)
            print(await asyncio.create_task(sleep(0)))

        sleep = anyio.sleep
        anyio.run(sleep, 0)  # Its lazy imports are not ours.
        wsloop.run(main(), parallel=True)
    """
    assert python(tmp_path, "app.py", source=source).stdout == "None\n"


def test_fork_takes_the_loop_lock_before_the_locks_of_earlier_hooks(tmp_path):
    source = """
        import asyncio, logging, os

        os.register_at_fork(before=lambda: print(held()))  # Runs just before logging's.
        import wsloop

        async def fork():
            if os.fork() == 0:
                os._exit(0)
            os.wait()
            print(held())

        async def main():
            global held
            held = asyncio.get_running_loop()._home.lock.held
            await wsloop.spawn(fork())

        wsloop.run(main())
    """
    assert python(tmp_path, "app.py", source=source).stdout == "True\nFalse\n"


def test_stats_name_the_line_that_hogs_the_lock(tmp_path):
    source = """\
        import asyncio, time

        async def work(queue):
            await asyncio.sleep(0)
            queue.put_nowait(1)
            time.sleep(0.05)

        async def main():
            queue = asyncio.Queue()
            await asyncio.gather(*[work(queue) for _ in range(4)])

        asyncio.run(main())
    """
    arguments = "-m", "wsloop", "--parallel", "--workers", "3", "--stats", "app.py"
    report = python(tmp_path, *arguments, source=source).stderr
    assert int(re.search(r"held for (\d+)% of the run", report)[1]) > 50
    assert re.findall(r"^ +(\d) +\d+ +\d+ +\d+ +\d+ +[\d.]+$", report, re.M) == ["0", "1", "2"]
    seconds, line = re.search(r"longest.*\n +([\d.]+) s +(.*)", report).groups()
    assert float(seconds) >= 0.2
    assert line.endswith("app.py:5 in work")


def test_stats_charge_a_frameworks_time_to_the_framework(tmp_path):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages" / "framework.py").write_text(
        "import time\nasync def serve(handler):\n    await handler()\n    time.sleep(0.2)\n"
    )
    source = """
        import asyncio, sys
        sys.path.append("site-packages")
        import framework

        async def handler():
            return 1

        async def main():
            await asyncio.create_task(framework.serve(handler))

        asyncio.run(main())
    """
    arguments = "-m", "wsloop", "--parallel", "--stats", "app.py"
    report = python(tmp_path, *arguments, source=source).stderr
    assert float(re.search(r"([\d.]+) s .*framework.py:3 in serve", report)[1]) >= 0.2


@pytest.mark.slow
def test_uvicorn_stops_cleanly_on_ctrl_c(tmp_path):
    (tmp_path / "app.py").write_text(
        textwrap.dedent("""
            import contextlib, threading, fastapi

            @contextlib.asynccontextmanager
            async def lifespan(app):
                yield
                print("cleaned up")

            app = fastapi.FastAPI(lifespan=lifespan)

            @app.get("/")
            async def thread():
                return threading.current_thread().name
        """)
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "uvicorn", "app:app", "--no-access-log"]
        command += ["--loop", "wsloop:new_event_loop", "--fd", str(listener.fileno())]
        with subprocess.Popen(
            command,
            cwd=tmp_path,
            env={**ENVIRONMENT, "WSLOOP_PARALLEL": "app"},
            pass_fds=[listener.fileno()],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as server:
            try:
                direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
                with direct.open(url, timeout=40) as response:
                    assert json.load(response).startswith("wsloop-worker")
                server.send_signal(signal.SIGINT)
                output = server.communicate(timeout=20)[0]
            finally:
                server.kill()
    assert server.returncode == 0, output
    assert "cleaned up" in output
    assert "Traceback" not in output


@pytest.mark.slow
@pytest.mark.skipif(sys.version_info < (3, 12), reason="3.11 reports only calls to builtins")
def test_cython_functions_and_coroutines_of_a_library_are_locked(tmp_path):
    package = tmp_path / "site-packages" / "cylib"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("import asyncio")
    (package / "native.pyx").write_text(
        "# cython: freethreading_compatible=True\n"
        "def call(held): return held()\n"
        "async def wait(held, awaitable): return held(), await awaitable, held()\n"
    )
    python(tmp_path, "-m", "cython", "-3", str(package / "native.pyx"))
    include = "-I" + sysconfig.get_path("include")
    library = "native" + sysconfig.get_config_var("EXT_SUFFIX")
    subprocess.run(
        ["cc", "-shared", "-fPIC", include, "native.c", "-o", library], cwd=package, check=True
    )
    source = """
        import asyncio, sys, wsloop
        sys.path.append("site-packages")
        from cylib import native

        async def task(held):
            async def inner():
                return held()

            print(native.call(held), held())
            made_earlier = native.wait(held, inner())
            await asyncio.sleep(0)
            print(await made_earlier, held())

        async def main():
            await wsloop.spawn(task(asyncio.get_running_loop()._home.lock.held))

        wsloop.run(main())
    """
    output = python(tmp_path, "app.py", source=source).stdout
    assert output == "True False\n(True, False, True) False\n"


def test_loop_that_fails_to_start_leaves_no_hook(tmp_path):
    source = """
        import gc, os, resource, sys, wsloop
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        wsloop.new_event_loop(service=True).close()
        os.close(free := os.dup(0))
        for options in {"parallel": True}, {"service": True}:
            for spare in range(100):
                resource.setrlimit(resource.RLIMIT_NOFILE, (free + spare, limits[1]))
                try:
                    wsloop.new_event_loop(workers=2, **options).close()
                    break
                except OSError:
                    assert not gc.callbacks
                    assert not hasattr(sys, "monitoring") or not sys.monitoring.get_tool(4)
            print(0 < spare < 99)
    """
    assert python(tmp_path, "app.py", source=source).stdout == "True\nTrue\n"
