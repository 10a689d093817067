"""Running Python in a process of its own, on this checkout's wsloop."""

import contextlib
import importlib.util
import os
import re
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import wsloop

ROOT = Path(wsloop.__file__).parents[1]
OWN_GROUP = {} if sys.platform == "win32" else {"process_group": 0}


def kill_group(process, signal_name="SIGKILL"):
    if sys.platform == "win32":
        process.kill()
    else:
        os.killpg(process.pid, getattr(signal, signal_name))


def write(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(source))


@contextlib.contextmanager
def started(*arguments, cwd, **options):
    """The process, with text pipes. It and its children do not outlive the block."""
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("WSLOOP_")}
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env={**inherited, "PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **OWN_GROUP,
        **options,
    ) as process:
        try:
            yield process
        finally:
            if process.returncode is None:
                kill_group(process)


def logged_port(server):
    """Read its stderr up to the line that names its address on loopback."""
    log = ""
    while not (address := re.search(r"127\.0\.0\.1:(\d+)", log)):
        line = server.stderr.readline()
        assert line, log
        log += line
    return address[1]


def finish(process, stdin=""):
    stdout, stderr = process.communicate(stdin, timeout=50)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def run(*arguments, cwd, stdin=""):
    with started(*arguments, cwd=cwd) as process:
        return finish(process, stdin)


def output(*arguments, cwd):
    """What a program prints, which must succeed and complain of nothing."""
    result = run(*arguments, cwd=cwd)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout + result.stderr
    return result.stdout


def require(package):
    """Skip unless it is installed. An import could turn the GIL on for every later test."""
    if importlib.util.find_spec(package) is None:
        pytest.skip(f"{package} is not installed")
