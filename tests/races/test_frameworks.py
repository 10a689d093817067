"""Real servers under the finder. Each path is asked for twice, one request at a time.

In apps/, a line that ends in `# race` (or `# race in ... mode`) is one side of a race. `# missed`
is a race that the finder cannot see, and `# false alarm` is harmless, yet reported. docs/races.md
counts them. The apps are model-written.
"""

import re
import signal
import socket
import urllib.request
from pathlib import Path

import pytest

from tests import programs

APPS = Path(__file__).with_name("apps")
UVICORN = "-m uvicorn --log-level error --app-dir {folder} {app}:app --fd {fd}"
COMMANDS = {"fastapi": UVICORN, "django": UVICORN, "aiohttp": "{folder}/{app}.py {fd}"}


def paths_of(source):
    views = re.search(r"^VIEWS = (.*)", source, re.M)
    if views is None:
        return re.findall(r'^@\w+\.get\("(.*?)"', source, re.M)
    return [f"/{name}" for name in views[1].replace("Listing.as_view()", "view").split(", ")]


@pytest.mark.slow
@pytest.mark.parametrize(("flag", "mode"), [("--parallel", "whole-app"), ("--service", "service")])
@pytest.mark.parametrize("name", COMMANDS)
def test_it_reports_the_marked_lines_alone(tmp_path, name, flag, mode):
    source = (APPS / f"{name}_app.py").read_text()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, fd = f"http://127.0.0.1:{listener.getsockname()[1]}", listener.fileno()
        words = [w.format(folder=APPS, app=f"{name}_app", fd=fd) for w in COMMANDS[name].split()]
        with programs.started(
            "-m", "wsloop", "--check", flag, *words, cwd=tmp_path, pass_fds=[fd]
        ) as server:
            for path in paths_of(source) * 2:
                urllib.request.urlopen(url + path, timeout=40).read()
            server.send_signal(signal.SIGTERM)
            log = programs.finish(server).stderr
    assert server.returncode in (66, -signal.SIGTERM) and "Traceback" not in log, log
    marks = "# race", f"# race in {mode} mode", "# false alarm"
    marked = {n for n, line in enumerate(source.splitlines(), 1) if line.endswith(marks)}
    assert {int(n) for n in re.findall(r"(?:read|write|use) at .*:(\d+) in", log)} == marked, log
