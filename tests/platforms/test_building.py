"""Interpreters that wsloop must refuse, and C that every compiler must accept."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests import programs

ROOT = Path(__file__).parents[2]
LAYOUT_C = ROOT / "build/cython/wsloop/_cpython/layout.c"

pytestmark = pytest.mark.skipif(not LAYOUT_C.exists(), reason="this needs a built checkout")


@pytest.mark.parametrize(
    "pretence, named",
    [
        ("sys.version_info = (3, 16, 0)", "CPython 3.16 (64-bit)"),
        ("sys.maxsize = 2**31 - 1", "(32-bit)"),
        ("sys.implementation.name = 'pypy'", "cannot be installed on"),
    ],
)
def test_installing_on_an_unknown_python_stops_with_the_reason(pretence, named):
    program = f"import runpy, sys, setuptools, Cython.Build; {pretence}; runpy.run_path('setup.py')"
    result = programs.run("-c", program, cwd=ROOT)
    assert result.returncode == 1
    assert named in result.stderr and "64-bit CPython 3.11 to 3.15" in result.stderr
    assert "Traceback" not in result.stderr


# The header, and the declaration before which an older release had one field more.
MOVES = {
    "threads": ("cpython/pystate.h", r"PyObject \*context;"),
    "code objects": ("cpython/code.h", r"PyObject \*co_weakreflist;"),
    "frames": ("internal/pycore_*frame*.h", r"struct _PyInterpreterFrame \*previous;"),
    "interpreters": ("internal/pycore_interp*.h", r"struct _ceval_state ceval;"),
}


@pytest.mark.slow
@pytest.mark.parametrize("moved", MOVES)
def test_a_moved_field_stops_the_import(moved, tmp_path):
    if moved == "interpreters" and sys.version_info >= (3, 12):
        pytest.skip("only on 3.11 does wsloop write to the interpreter's flags")
    include = shutil.copytree(sysconfig.get_path("include"), tmp_path / "include")
    pattern, field = MOVES[moved]
    changes = 0
    for header in include.glob(pattern):
        text, count = re.subn(field, r"void *gone[2]; \g<0>", header.read_text())
        header.write_text(text)
        changes += count
    assert changes
    package = shutil.copytree(ROOT / "wsloop", tmp_path / "wsloop", copy_function=os.symlink)
    module = package / "_cpython" / f"layout{sysconfig.get_config_var('EXT_SUFFIX')}"
    module.unlink()
    folders = [include, *sorted({header.parent for header in package.rglob("*.h")})]
    flags = ["-shared", "-fPIC", "-w", "-DNDEBUG", *(f"-I{folder}" for folder in folders)]
    subprocess.run(["cc", *flags, LAYOUT_C, "-o", module], check=True)
    result = programs.run("-c", "import wsloop", cwd=tmp_path)
    assert result.returncode == 1
    assert f"lays out its {moved} differently" in result.stderr.splitlines()[-1]


def test_only_the_platform_layer_names_a_system_or_a_compiler():
    particular = re.compile(
        r"__atomic_|__builtin_|__attribute__|__thread\b|__asm__|\(\{|pthread"
        r"|#\s*include <(?:sys/|linux/|net|arpa/|unistd|fcntl|poll|windows)"
    )
    headers = [path for path in ROOT.glob("wsloop/**/*.h") if path.parent.name != "_native"]
    assert headers
    found = {path.name: particular.findall(path.read_text()) for path in headers}
    assert {name: words for name, words in found.items() if words} == {}
