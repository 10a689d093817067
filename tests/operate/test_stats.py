"""The stats report, from a program that ends and from a service that runs on."""

import re
import signal
import socket
import urllib.request

import pytest

from tests import programs

HEADING = "wsloop: the loop lock was held for"
SERVICE = """
    import driver

    async def app(scope, receive, send):
        await driver.query()
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": b"done"})
"""
DRIVER = """
    import asyncio, time

    async def query():
        time.sleep(0.1)
        await asyncio.sleep(0)
"""


def charged_to(package, report):
    return float(re.search(rf"by package:\n(?:.*\n)*? +([\d.]+) s  {package}\n", report)[1])


def read_report_up_to(package, process):
    lines = [process.stderr.readline()]
    while not lines[-1].endswith(f" s  {package}\n"):
        lines.append(process.stderr.readline())
        assert lines[-1]
    return "".join(lines)


@pytest.mark.parametrize("mode", ["PARALLEL", "SERVICE"])
def test_uvicorn_reports_on_demand_and_on_sigterm(tmp_path, mode):
    programs.write(tmp_path / "app.py", SERVICE)
    programs.write(tmp_path / "site-packages" / "driver.py", DRIVER)
    launch = (
        f"import os, sys, uvicorn; os.environ.update(WSLOOP_STATS='1', WSLOOP_{mode}='1'); "
        "sys.path.append('site-packages'); uvicorn.main()"
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, fd = f"http://127.0.0.1:{listener.getsockname()[1]}", listener.fileno()
        flags = f"app:app --loop wsloop:new_event_loop --lifespan off --log-level error --fd {fd}"
        with programs.started("-c", launch, *flags.split(), cwd=tmp_path, pass_fds=[fd]) as server:
            assert urllib.request.urlopen(url, timeout=30).read() == b"done"
            server.send_signal(signal.SIGUSR2)
            assert charged_to("driver", read_report_up_to("driver", server)) >= 0.1
            assert urllib.request.urlopen(url, timeout=30).read() == b"done"
            server.terminate()
            last = server.stderr.read()
            assert server.wait() == -signal.SIGTERM
    assert last.count(HEADING) == 1
    assert f"process {server.pid}: " in last
    assert charged_to("driver", last) >= 0.2


@pytest.mark.parametrize("ending", ["loop.close()", "pass", "signal.raise_signal(signal.SIGTERM)"])
def test_one_report_however_the_program_ends(tmp_path, ending):
    source = f"""
        import asyncio, signal, wsloop
        loop = wsloop.new_event_loop(stats=True)
        loop.run_until_complete(asyncio.sleep(0))
        {ending}
    """
    programs.write(tmp_path / "app.py", source)
    result = programs.run("app.py", cwd=tmp_path)
    assert result.stderr.count(HEADING) == 1
    assert result.returncode == (-signal.SIGTERM if "SIGTERM" in ending else 0)


def test_the_programs_own_handlers_stay(tmp_path):
    source = """
        import signal, wsloop
        for number in signal.SIGTERM, signal.SIGUSR2:
            signal.signal(number, lambda *_: print("mine"))
        loop = wsloop.new_event_loop(stats=True)
        for number in signal.SIGTERM, signal.SIGUSR2:
            signal.raise_signal(number)
    """
    programs.write(tmp_path / "app.py", source)
    result = programs.run("app.py", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (0, "mine\nmine\n")


def test_a_forked_child_does_not_repeat_its_parents_report(tmp_path):
    source = """
        import asyncio, os
        loop = asyncio.new_event_loop()
        if child := os.fork():
            os.waitpid(child, 0)
    """
    programs.write(tmp_path / "app.py", source)
    result = programs.run("-m", "wsloop", "--stats", "app.py", cwd=tmp_path)
    assert (result.stderr.count(HEADING), result.stderr.count("made no wsloop loop")) == (1, 0)


def test_a_program_with_no_loop_is_told_so(tmp_path):
    programs.write(tmp_path / "app.py", "")
    result = programs.run("-m", "wsloop", "--stats", "app.py", cwd=tmp_path)
    assert "made no wsloop loop" in result.stderr
