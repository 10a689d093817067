"""Run every ```python block of the README and docs/, each as app.py in a process of its own.

A block that defines `test_` functions runs under pytest. A comment on the line above the fence
changes the rest:

    <!-- needs: postgres redis -->    skipped without these servers (see conftest.py)
    <!-- not run: the reason -->      only compiled, for a block that cannot run alone
"""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import wsloop
import wsloop.anyio
from wsloop._loop.metrics import Metrics, WorkerMetrics
from wsloop._options import LoopOptions

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(
    r"^(?: *<!-- (?P<key>needs|not run): (?P<value>[^\n]+) -->\n+)?"
    r"(?P<indent> *)```python\n(?P<code>.*?)^(?P=indent)```$",
    re.M | re.S,
)
SERVERS = {"postgres": "postgres_dsn", "redis": "redis_url"}
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples():
    for page in PAGES:
        text = page.read_text()
        for block in BLOCK.finditer(text):
            line = text.count("\n", 0, block.start("code"))
            code = textwrap.dedent(block["code"])
            yield pytest.param(code, block["key"], block["value"], id=f"{page.name}:{line}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_escapes(page):
    text = page.read_text()
    assert len(re.findall(r"^[ >]*``` *py", text, re.M | re.I)) == len(BLOCK.findall(text))


@pytest.mark.slow
@pytest.mark.parametrize(("code", "key", "value"), list(examples()))
def test_example(code, key, value, request, tmp_path):
    compile(code, "app.py", "exec")
    if key == "not run":
        pytest.skip(f"compiled, not run: {value}")
    for server in value.split() if key == "needs" else ():
        request.getfixturevalue(SERVERS[server])
    is_test = re.search(r"^\s*(async )?def test_", code, re.M) and "__main__" not in code
    # As conftest.py too, so that the block's pytest hooks take effect.
    for name in ("app.py", "conftest.py") if is_test else ("app.py",):
        (tmp_path / name).write_text(code)
    result = subprocess.run(
        [sys.executable, *(["-m", "pytest", "-q"] if is_test else []), "app.py"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(Path(wsloop.__file__).parent.parent)},
        capture_output=True,
        text=True,
        timeout=50,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    # asyncio only logs these, so they would not show in the exit code.
    assert not re.search("Traceback|never awaited|was destroyed", result.stderr), result.stderr


def test_reference_has_every_public_name_and_option():
    modules = wsloop, wsloop.anyio, wsloop.fs, wsloop.sync, wsloop.time
    names = {name for module in modules for name in module.__all__}
    names |= set(LoopOptions.__annotations__)
    for module in modules:
        for kind in (getattr(module, name) for name in module.__all__):
            if isinstance(kind, type) and not issubclass(kind, (wsloop.WSLoop, Exception)):
                names |= {name for name in vars(kind) if not name.startswith("_")}
    assert names - set(re.findall(r"\w+", (ROOT / "docs/api.md").read_text())) == set()


def test_metrics_page_has_every_field():
    page = (ROOT / "docs/metrics.md").read_text()
    fields = [*Metrics.__annotations__, *WorkerMetrics.__annotations__]
    assert [name for name in fields if f"`{name}`" not in page] == []
