"""Decide what kind of code a module holds, from its name, its location and its source."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path


class Kind(IntEnum):
    NEUTRAL = 1  # Runs in its caller's state.
    WATCHED = 2  # The same, but its calls into compiled affine code take the lock.
    LIBRARY = 3  # Loop-affine; each call into it is atomic.
    ASYNCIO = 4  # Loop-affine; calls into it are atomic together, up to the next await.
    LOCKING = 5  # Holds a lock of its own while it runs other code: the loop lock comes first.
    USER = 6  # Coroutines are parallel; functions are watched.
    PARTLY_MARKED = 7  # Only marked coroutines are parallel; functions are watched.


_STANDARD_KINDS = {
    "asyncio": Kind.ASYNCIO,
    "_asyncio": Kind.ASYNCIO,
    "contextlib": Kind.WATCHED,
    "logging": Kind.LOCKING,
    "_frozen_importlib": Kind.LOCKING,
    "importlib._bootstrap": Kind.LOCKING,
}
if sys.version_info < (3, 12):
    _STANDARD_KINDS["functools"] = Kind.LOCKING  # cached_property

# These mention asyncio or define coroutines, but only to inspect or wrap their user's code.
_KNOWN_NEUTRAL = ("typing_extensions", "pydantic", "pydantic_core", "attr", "attrs", "numpy")
_AFFINE_PARTS_OF_WSLOOP = ("wsloop._io", "wsloop._loop.loop")

_USES_A_LOOP = re.compile(
    rb"^[ \t]*(?:(?:import|from)[ \t][^\n#]*\b(?:asyncio|anyio)\b|async[ \t]+def[ \t])", re.M
)
_NOT_SHIPPED_CODE = {"tests", "test", "testing", "__pycache__"}
_STANDARD_LIBRARY = (
    os.path.dirname(os.__file__) + os.sep,
    sysconfig.get_path("stdlib") + os.sep,
    "<frozen ",
)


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
        return os.listdir(directory)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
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
    return frozenset(
        re.split("[/,]", line, maxsplit=1)[0]
        for record in filter(Path.is_file, records)
        for line in record.read_text(errors="replace").splitlines()
    )


def _is_installed(module: str, filename: str) -> bool:
    if not {"site-packages", "dist-packages"}.isdisjoint(filename.split(os.sep)):
        return True
    if filename.startswith(_STANDARD_LIBRARY):
        return False
    path = Path(filename)
    depth = module.count(".") + (path.stem == "__init__")
    parts = [path, *path.parents]
    try:
        return depth + 1 < len(parts) and parts[depth].name in _installed_files(parts[depth + 1])
    except OSError:
        return True  # Out of descriptors, perhaps. Code that we are unsure of keeps the lock.


def is_users_own(module: str, filename: str) -> bool:
    return not (filename.startswith(_STANDARD_LIBRARY) or _is_installed(module, filename))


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
class Survey:
    """One loop's options. The sets only grow, from any thread."""

    whole_app: bool
    parallel: tuple[str, ...]
    neutral: tuple[str, ...]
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

    def kind(self, module: str, filename: str) -> Kind:
        if _within(module, ["wsloop"]):
            return Kind.ASYNCIO if _within(module, _AFFINE_PARTS_OF_WSLOOP) else Kind.WATCHED
        installed = _is_installed(module, filename)
        standard = not installed and filename.startswith(_STANDARD_LIBRARY)
        if standard and (name := _within(module, _STANDARD_KINDS)):
            return _STANDARD_KINDS[name]
        if name := _within(module, self.parallel + self.neutral):
            self.matched.add(name)
            return Kind.USER if name in self.parallel else Kind.WATCHED
        if standard:
            return Kind.NEUTRAL
        if not installed and not self.parallel:
            return Kind.USER
        if module in self.marked_modules and not (installed and self.whole_app):
            return Kind.PARTLY_MARKED if self.whole_app else Kind.USER
        if _within(module, _KNOWN_NEUTRAL):
            return Kind.WATCHED
        package = module.partition(".")[0]
        is_the_app = not installed or (
            not self.whole_app and any(_within(name, [package]) for name in {*self.marked_modules})
        )
        # A library's helper modules may touch its state, so a library is judged as a whole.
        try:
            scope = Path(filename) if is_the_app else _package_root(module, filename)
            return Kind.LIBRARY if _uses_a_loop(scope) else Kind.WATCHED
        except OSError:
            return Kind.LIBRARY
