"""Load a second build of the loop lock, one that stalls where the lock changes hands."""

import importlib.util
import sys
from pathlib import Path

from tests.interleavings.build import ROOT, compile_with_hooks

LOCK = "wsloop._scheduler.lock"


def build():
    source = ROOT / "build" / "cython" / f"{LOCK.replace('.', '/')}.c"
    return compile_with_hooks("delayed-lock", source, Path(__file__).with_name("delays.h"))


class Finder:
    def find_spec(self, name, path, target=None):
        return importlib.util.spec_from_file_location(name, build()) if name == LOCK else None


def install():
    assert LOCK not in sys.modules
    sys.meta_path.insert(0, Finder())
