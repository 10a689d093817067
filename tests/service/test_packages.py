"""The table of packages, against the packages that are installed."""

import importlib
import inspect
import operator
import sys

import pytest

from tests import programs
from wsloop._guard.packages import ENTRIES, Kind, entry_for

NAMED = [(entry.module, name) for entry in ENTRIES.values() for name in entry.functions]


@pytest.mark.parametrize("module", ENTRIES)
def test_entry_holds_for_the_installed_version(module):
    importlib.import_module(module)
    assert entry_for(module) is ENTRIES[module]


@pytest.mark.parametrize(("module", "name"), NAMED)
def test_named_function_is_python_code_of_that_module(module, name):
    module = importlib.import_module(module)
    code = inspect.unwrap(operator.attrgetter(name)(module)).__code__
    assert (code.co_qualname, code.co_filename) == (name, module.__file__)


def test_only_a_connections_code_has_ways_in():
    assert {entry.kind for entry in ENTRIES.values() if entry.ways_in} == {Kind.CONNECTION}


def test_longest_prefix_wins():
    importlib.import_module("uvicorn")
    assert entry_for("uvicorn.protocols.http.h11_impl").kind is Kind.CONNECTION
    assert entry_for("uvicorn.protocols.http.some_new_impl").kind is Kind.SHARED
    assert entry_for("uvicorn_worker") is None
    assert entry_for("asyncio.locks") is None
    assert entry_for("") is None


@pytest.mark.parametrize(("version", "holds"), [("3.99.0", True), ("4.0.0", False)])
def test_entry_lapses_with_the_major_version(monkeypatch, version, holds):
    monkeypatch.setattr("aiohttp.__version__", version)
    assert (entry_for("aiohttp.web_app") is not None) == holds


def test_package_lapses_as_a_whole_when_a_way_in_is_gone(monkeypatch):
    monkeypatch.delattr("aiohttp.web_ws.WebSocketResponse.receive")
    assert [entry_for(module) for module in ("aiohttp.web_ws", "aiohttp.streams")] == [None, None]


def test_answers_before_a_module_is_imported_and_imports_nothing(tmp_path):
    packages = sorted({module.partition(".")[0] for module in ENTRIES})
    source = f"""
import sys, {", ".join(packages)}
from wsloop._guard.packages import ENTRIES, entry_for
before = set(sys.modules)
assert "uvicorn.protocols.http.h11_impl" not in before
print([module for module in ENTRIES if not entry_for(module)], set(sys.modules) - before)
"""
    assert programs.output("-c", source, cwd=tmp_path) == "[] set()\n"


@pytest.mark.parametrize(("function", "holds"), [("_get_context", True), ("renamed", False)])
def test_answer_is_the_same_before_during_and_after_an_import(tmp_path, function, holds):
    ask = "from wsloop._guard.packages import entry_for; print(bool(entry_for('structlog')))\n"
    (tmp_path / "structlog-26.9.dist-info").mkdir()
    programs.write(tmp_path / "structlog/__init__.py", ask)
    programs.write(tmp_path / "structlog/_output.py", "def _get_lock_for_file(): ...")
    programs.write(
        tmp_path / "structlog/threadlocal.py",
        f"{ask}def {function}(): ...\ndef clear_threadlocal(): ...",
    )
    output = programs.output("-c", f"import structlog.threadlocal\n{ask}", cwd=tmp_path)
    assert output.split() == [str(holds)] * 3


def test_users_module_of_the_same_name_has_no_entry(monkeypatch, tmp_path):
    module = type(sys)("jinja2")
    module.__file__ = str(tmp_path / "jinja2.py")
    monkeypatch.setitem(sys.modules, "jinja2", module)
    assert entry_for("jinja2") is None
