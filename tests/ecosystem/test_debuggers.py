"""Debuggers, inspectors and profilers, each on a program of ours, in every mode."""

import contextlib
import itertools
import json
import os
import shutil
import socket
import subprocess
import sys
import sysconfig

import pytest

from tests import programs

pytestmark = pytest.mark.slow

MODES = {
    "asyncio": "make, run = asyncio.create_task, asyncio.run",
    "default": "make, run = asyncio.create_task, lambda main: wsloop.run(main, workers=2)",
    "spawn": "make, run = wsloop.spawn, lambda main: wsloop.run(main, workers=2)",
    "whole-app": "make, run = asyncio.create_task, lambda main: wsloop.run(main, parallel=True)",
    "service": "make, run = asyncio.create_task, lambda main: wsloop.run(main, service=True)",
}
# The default mode moves these steps, with or without the GIL.
HEAVY = """
async def work(number):
    digest = hashlib.sha256(bytes(4_000_000)).digest()
    return digest[0] * 0 + number

async def main():
    print("sum", sum(await asyncio.gather(*(make(work(n)) for n in range(6)))))
"""
TOGETHER = "await asyncio.gather(*(make(work(n)) for n in range(6)))"
ONE_BY_ONE = "[await make(work(n)) for n in range(6)]"
RETURN_LINE = 6
# It stops itself in the middle of a step, which on wsloop is one that runs on a worker.
STUCK = """
async def stuck():
    while True:
        time.sleep(0.1)
        await asyncio.sleep(0)

async def main():
    await asyncio.gather(make(stuck(), name="one"), make(stuck(), name="two"))

from wsloop._cpython.compat import current_frames

def is_under_way():
    frames = current_frames()
    if run is not asyncio.run:
        del frames[threading.main_thread().ident]
    return any(frame.f_code.co_name == "stuck" for frame in frames.values())

def stop():
    while not is_under_way():
        time.sleep(0.002)
    time.sleep(0.01)
    os.kill(os.getpid(), signal.SIGSTOP)

threading.Thread(target=stop).start()
"""


@pytest.fixture(params=MODES)
def mode(request):
    return request.param


@pytest.fixture
def is_parallel(mode):
    return mode not in ("asyncio", "default")


@pytest.fixture
def write_app(mode, tmp_path):
    def write_app(body):
        head = "import asyncio, hashlib, os, signal, sys, threading, time, wsloop\n"
        head += MODES[mode] + "\n"
        (tmp_path / "app.py").write_text(f"{head}{body}\nrun(main())\n")

    return write_app


def test_pdb_stops_in_each_task(write_app, tmp_path, is_parallel):
    if is_parallel:
        # pdb's line breakpoints belong to the thread that set them.
        write_app(HEAVY.replace("async def work", "@wsloop.serial\nasync def work")[1:])
    else:
        write_app(HEAVY)
    commands = f"break {RETURN_LINE}\n" + "continue\n" * 7 + "quit\n"
    printed = programs.run("-m", "pdb", "app.py", cwd=tmp_path, stdin=commands).stdout
    before, _, _ = printed.partition("sum 15")
    assert (before.count("-> return digest"), "sum 15" in printed) == (6, True), printed


def test_breakpoint_in_a_task(write_app, tmp_path):
    write_app(
        "async def work(secret):\n    breakpoint()\n    return secret\n"
        "async def main():\n    print('got', await make(work(21)))"
    )
    printed = programs.run("app.py", cwd=tmp_path, stdin="p secret * 2\nnext\ncontinue\n").stdout
    assert "42" in printed and "got 21" in printed, printed


class Editor:
    """The client's end of the Debug Adapter Protocol."""

    def __init__(self, connection):
        self.stream = connection.makefile("rwb")
        self.numbers = itertools.count(1)
        self.unread = []

    def send(self, command, **arguments):
        number = next(self.numbers)
        body = json.dumps(dict(seq=number, type="request", command=command, arguments=arguments))
        self.stream.write(f"Content-Length: {len(body)}\r\n\r\n{body}".encode())
        self.stream.flush()
        return number

    def ask(self, command, **arguments):
        number = self.send(command, **arguments)
        answer = self.wait_for(lambda message: message.get("request_seq") == number)
        assert answer["success"], answer
        return answer.get("body")

    def event(self, *names):
        return self.wait_for(lambda message: message.get("event") in names)

    def wait_for(self, is_wanted):
        while not any(map(is_wanted, self.unread)):
            size = int(self.stream.readline().split()[1])
            self.stream.readline()
            self.unread.append(json.loads(self.stream.read(size)))
        message = next(filter(is_wanted, self.unread))
        self.unread.remove(message)
        return message


def test_debugpy_stops_in_each_task(write_app, tmp_path, is_parallel):
    programs.require("debugpy")
    # It reports one stop for threads that reach a breakpoint together.
    write_app(HEAVY.replace(TOGETHER, ONE_BY_ONE) if is_parallel else HEAVY)
    launcher = """
        import debugpy, runpy

        print(debugpy.listen(("127.0.0.1", 0))[1])
        debugpy.wait_for_client()
        runpy.run_path("app.py", run_name="__main__")
    """
    programs.write(tmp_path / "launcher.py", launcher)
    with (
        programs.started("-Xfrozen_modules=off", "launcher.py", cwd=tmp_path) as process,
        socket.create_connection(("127.0.0.1", int(process.stdout.readline())), 30) as connection,
    ):
        editor, numbers = Editor(connection), []
        editor.ask("initialize", adapterID="test")
        editor.send("attach", justMyCode=True, steppingResumesAllThreads=True)
        editor.event("initialized")
        source = {"path": str(tmp_path / "app.py")}
        editor.ask("setBreakpoints", source=source, breakpoints=[{"line": RETURN_LINE}])
        editor.ask("configurationDone")
        while (event := editor.event("stopped", "terminated"))["event"] == "stopped":
            thread = event["body"]["threadId"]
            frame = editor.ask("stackTrace", threadId=thread)["stackFrames"][0]
            numbers.append(editor.ask("evaluate", expression="number", frameId=frame["id"]))
            editor.send("continue", threadId=thread)
        assert sorted(each["result"] for each in numbers) == list("012345")
        assert process.stdout.readline() == "sum 15\n"


@contextlib.contextmanager
def stuck_process(write_app, tmp_path):
    write_app(STUCK)
    with programs.started("app.py", cwd=tmp_path) as process:
        assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
        yield str(process.pid)


def inspect(*command):
    result = subprocess.run(command, capture_output=True, text=True, timeout=30)
    if result.returncode and "ermission" in result.stdout + result.stderr:
        pytest.skip("this system does not let one process read another's memory")
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.skipif(sys.version_info < (3, 14), reason="the commands are new in 3.14")
def test_asyncio_ps_and_pstree(write_app, tmp_path):
    with stuck_process(write_app, tmp_path) as pid:
        for command in "ps", "pstree":
            words = inspect(sys.executable, "-m", "asyncio", command, pid).split()
            assert {"one", "two", "main"} <= set(words)


def test_py_spy_samples_the_task(write_app, tmp_path):
    py_spy = shutil.which("py-spy", path=sysconfig.get_path("scripts"))
    if py_spy is None or sysconfig.get_config_var("Py_GIL_DISABLED"):
        pytest.skip("py-spy is not installed, or cannot read this build")
    with stuck_process(write_app, tmp_path) as pid:
        assert "stuck (app.py:" in inspect(py_spy, "dump", "--nonblocking", "--pid", pid)


def test_pyinstrument_charges_time_to_the_task(write_app, tmp_path):
    programs.require("pyinstrument")
    write_app("""
async def blocking():
    time.sleep(0.02)

async def waiting():
    await asyncio.sleep(0.02)

async def main():
    from pyinstrument import Profiler

    with Profiler() as profiler:
        await waiting()
        await blocking()
    print(profiler.output_text())
""")
    words = programs.run("-W", "ignore", "app.py", cwd=tmp_path).stdout.split()
    assert {"blocking", "waiting", "[await]"} <= set(words)
