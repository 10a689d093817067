"""Decide what kind of code a module holds, from its name, its location and its source."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
import re
import sys
import sysconfig
import zipimport
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from types import ModuleType
from typing import Any

from wsloop._guard import packages


class Kind(IntEnum):
    NEUTRAL = 1  # Runs in its caller's state.
    WATCHED = 2  # The same, but its calls into compiled affine code take the lock.
    LIBRARY = 3  # Loop-affine; each call into it is atomic.
    ASYNCIO = 4  # Loop-affine; calls into it are atomic together, up to the next await.
    LOCKING = 5  # Holds a lock of its own while it runs other code: the loop lock comes first.
    USER = 6  # Coroutines are parallel; functions are watched.
    PARTLY_MARKED = 7  # Only marked coroutines are parallel; functions are watched.
    # Only in service mode:
    FRAMEWORK = 8  # Coroutines are parallel; nothing is watched.
    CONNECTION = 9  # The same, but it stays under the lock when shared code awaits it.


_STANDARD_KINDS = {
    "asyncio": Kind.ASYNCIO,
    "_asyncio": Kind.ASYNCIO,
    "contextlib": Kind.WATCHED,
    "logging": Kind.LOCKING,
    "_frozen_importlib": Kind.LOCKING,
    "importlib._bootstrap": Kind.LOCKING,
    "multiprocessing.popen_fork": Kind.LOCKING,
}
if sys.version_info < (3, 12):
    _STANDARD_KINDS["functools"] = Kind.LOCKING  # cached_property
    _STANDARD_KINDS["_lsprof"] = Kind.LIBRARY  # It replaces our hook.

_LISTED_KINDS = {packages.FREE: Kind.WATCHED, packages.SHARED: Kind.LIBRARY}
_LISTED_KINDS_IN_A_SERVICE = {
    packages.FREE: Kind.NEUTRAL,
    packages.FRAMEWORK: Kind.FRAMEWORK,
    packages.CONNECTION: Kind.CONNECTION,
    packages.SHARED: Kind.LIBRARY,
}
_AFFINE_PARTS_OF_WSLOOP = ("wsloop._io", "wsloop._loop.loop", "wsloop._guard.waiter")

_USES_A_LOOP = re.compile(
    rb"^[ \t]*(?:(?:import|from)[ \t][^\n#]*\b(?:asyncio|anyio)\b|async[ \t]+def[ \t])", re.M
)
_HANDS_OUT_HOLDS = re.compile(rb"^[ \t]*def (?:_?commit|_commit_gen|acquire|getconn)\(", re.M)
_NOT_SHIPPED_CODE = {"tests", "test", "testing", "__pycache__"}
_STANDARD_LIBRARY = (
    os.path.dirname(os.__file__) + os.sep,
    sysconfig.get_path("stdlib") + os.sep,
    "<frozen ",
)
# Outside the rest on Windows, and wherever Python was built with an exec-prefix.
_STANDARD_EXTENSIONS = os.path.dirname(getattr(sys.modules["_asyncio"], "__file__", os.__file__))


def _within(module: str, names: Iterable[str]) -> str | None:
    """The most specific of the names that is this module or a package above it."""
    matches = [name for name in names if module == name or module.startswith(name + ".")]
    return max(matches, key=len, default=None)


@contextlib.contextmanager
def _outside_the_loop() -> Iterator[None]:
    """A tool that forbids blocking calls in a loop would raise at an innocent line of the app."""
    loop = asyncio._get_running_loop()
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(loop)


def _names_in(directory: Path) -> list[str]:
    """Unlike glob, this does not take a shortage of descriptors for an empty directory."""
    try:
        return os.listdir(directory) if os.path.isdir(directory) else []
    except (FileNotFoundError, PermissionError):
        return []


def _raise(error: OSError) -> None:
    raise error


@_outside_the_loop()
def _package_root(module: str, filename: str) -> Path:
    """The top-level package or module, stopping below a namespace package."""
    root = Path(filename)
    for _ in range(module.count(".") + (root.stem == "__init__")):
        if not any(name.startswith("__init__.") for name in _names_in(root.parent)):
            break
        root = root.parent
    return root


@functools.cache
@_outside_the_loop()
def _installed_files(directory: Path) -> frozenset[str]:
    """The top-level names that installers put in a directory, as `pip --target` does."""
    records = [directory / name / "RECORD" for name in _names_in(directory) if ".dist-info" in name]
    return _top_level_names(map(Path.read_bytes, filter(Path.is_file, records)))


def _top_level_names(records: Iterable[bytes]) -> frozenset[str]:
    lines = (line for record in records for line in record.decode(errors="replace").splitlines())
    return frozenset(re.split("[/,]", line, maxsplit=1)[0] for line in lines)


@functools.cache
@_outside_the_loop()
def _installed_in_archive(archive: str) -> frozenset[str]:
    importer: Any = zipimport.zipimporter(archive)
    names = importer._get_files() if hasattr(importer, "_get_files") else importer._files
    records = [name for name in names if name.endswith(f".dist-info{os.sep}RECORD")]
    return _top_level_names(map(importer.get_data, records))


def _attribute(module: str, name: str) -> Any:
    """Not getattr, which would run a lazy module's imports."""
    found = sys.modules.get(module)
    is_module = isinstance(found, ModuleType)
    return object.__getattribute__(found, "__dict__").get(name) if is_module else None


@_outside_the_loop()
def _is_bundled(module: str, filename: str) -> bool:
    """Imported from an archive or a frozen program, where its path says nothing of its origin."""
    if module == "__main__" or _attribute(module, "__spec__") is None:
        return False
    if getattr(sys, "frozen", False):
        return True
    place = _attribute(module, "__file__") or filename
    return not (filename.startswith("<") or os.path.exists(filename) or os.path.exists(place))


def _is_standard(module: str, filename: str) -> bool:
    if _is_bundled(module, filename):
        return module.partition(".")[0] in sys.stdlib_module_names
    if getattr(sys, "frozen", False) and module == "__main__":
        return False
    if module in sys.stdlib_module_names and os.path.dirname(filename) == _STANDARD_EXTENSIONS:
        return True
    return filename.startswith(_STANDARD_LIBRARY) and not _is_in_site_packages(filename)


def _is_in_site_packages(filename: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(filename.split(os.sep))


def _is_the_apps_in_an_archive(module: str) -> bool:
    archive = getattr(_attribute(module, "__loader__"), "archive", None)
    if archive is None or archive != getattr(_attribute("__main__", "__loader__"), "archive", None):
        return False
    package = module.partition(".")[0]
    try:
        installed = _installed_in_archive(archive)
    except (ImportError, OSError):
        return False
    return package not in packages.ENTRIES and installed.isdisjoint([package, f"{package}.py"])


def _is_installed(module: str, filename: str) -> bool:
    if _is_in_site_packages(filename):
        return True
    if _is_standard(module, filename):
        return False
    if _is_bundled(module, filename):
        return not _is_the_apps_in_an_archive(module)
    path = Path(filename)
    depth = module.count(".") + (path.stem == "__init__")
    parts = [path, *path.parents]
    try:
        return depth + 1 < len(parts) and parts[depth].name in _installed_files(parts[depth + 1])
    except OSError:
        return True  # Out of descriptors, perhaps. Code that we are unsure of keeps the lock.


def is_users_own(module: str, filename: str) -> bool:
    filename = _place_of(module, filename)
    return not (_is_standard(module, filename) or _is_installed(module, filename))


def _place_of(module: str, filename: str) -> str:
    """Bytecode that is shipped without its source names the file that it was compiled from."""
    place = _attribute(module, "__file__")
    is_sourceless = isinstance(place, str) and place.endswith(".pyc")
    return place if is_sourceless and not filename.startswith("<") else filename


@_outside_the_loop()
def hands_out_holds(filename: str) -> bool:
    """Whether a library's file has synchronous transactions, locks or pools."""
    try:
        return bool(_HANDS_OUT_HOLDS.search(Path(filename).read_bytes()))
    except OSError:
        return True


@functools.cache
@_outside_the_loop()
def _uses_a_loop(root: Path) -> bool:
    """Read a package or a module. With no source to read, assume that it does."""
    sources = [root] if root.suffix == ".py" else []
    for directory, subdirectories, files in () if sources else os.walk(root, onerror=_raise):
        subdirectories[:] = set(subdirectories) - _NOT_SHIPPED_CODE
        sources += [Path(directory, name) for name in files if name.endswith(".py")]
    texts = map(Path.read_bytes, sources)
    return not sources or any(
        (b"async" in text or b"anyio" in text) and _USES_A_LOOP.search(text) for text in texts
    )


@dataclass(eq=False)
class Classifier:
    """One loop's options. The sets only grow, from any thread."""

    whole_app: bool
    parallel: tuple[str, ...]
    neutral: tuple[str, ...]
    serial: tuple[str, ...] = ()
    frees_frameworks: bool = False
    marked_modules: set[str] = field(default_factory=set)
    matched: set[str] = field(default_factory=set)

    def unmatched_names(self) -> list[str]:
        modules = list(sys.modules)
        spec = getattr(sys.modules.get("__main__"), "__spec__", None)  # Gone, at exit.
        main = getattr(spec, "name", "__main__")
        return [
            name
            for name in self.parallel
            if name not in self.matched and not any(_within(m, [name]) for m in [main, *modules])
        ]

    def is_serial(self, module: str) -> bool:
        return _within(module, self.parallel + self.neutral + self.serial) in self.serial

    @_outside_the_loop()
    def entry(self, module: str, filename: str) -> packages.Entry | None:
        """The table knows names, and the app may have a module of the same name."""
        return None if is_users_own(module, filename) else packages.entry_for(module)

    def kind(self, module: str, filename: str) -> Kind:
        if _within(module, ["wsloop"]):
            return Kind.ASYNCIO if _within(module, _AFFINE_PARTS_OF_WSLOOP) else Kind.WATCHED
        filename = _place_of(module, filename)
        installed = _is_installed(module, filename)
        standard = _is_standard(module, filename)
        entry = self.entry(module, filename)
        kinds = _LISTED_KINDS_IN_A_SERVICE if self.frees_frameworks else _LISTED_KINDS
        listed = kinds.get(entry.kind) if entry else None
        if standard and (name := _within(module, _STANDARD_KINDS)):
            return listed or _STANDARD_KINDS[name]
        if self.is_serial(module):
            return Kind.LIBRARY
        if name := _within(module, self.parallel + self.neutral):
            self.matched.add(name)
            return Kind.USER if name in self.parallel else Kind.WATCHED
        if standard:
            return Kind.NEUTRAL
        if not installed and not self.parallel:
            return Kind.USER
        if module in self.marked_modules and not (installed and self.whole_app):
            return Kind.PARTLY_MARKED if self.whole_app else Kind.USER
        if listed:
            return listed
        package = module.partition(".")[0]
        is_the_app = not installed or (
            not self.whole_app and any(_within(name, [package]) for name in {*self.marked_modules})
        )
        if _is_bundled(module, filename):
            return Kind.LIBRARY
        # A library's helper modules may touch its state, so a library is judged as a whole.
        try:
            scope = Path(filename) if is_the_app else _package_root(module, filename)
            return Kind.LIBRARY if _uses_a_loop(scope) else Kind.WATCHED
        except OSError:
            return Kind.LIBRARY
