"""Files and directories, through the blocking pool. Names and arguments are the standard ones."""

from __future__ import annotations

import asyncio
import contextlib
import io
import os
import shutil
from collections.abc import Callable, Coroutine, Generator, Iterable
from pathlib import Path
from typing import IO, Any, AnyStr, Generic, Literal, Self, TypeVar, overload

from wsloop._loop.loop import WSLoop
from wsloop._tasks import spawn_blocking
from wsloop.sync import Guard, Mutex

__all__ = [
    "File",
    "chmod",
    "copy",
    "exists",
    "link",
    "mkdir",
    "open",
    "read_bytes",
    "read_text",
    "readlink",
    "rename",
    "resolve",
    "rmdir",
    "rmtree",
    "scandir",
    "stat",
    "symlink",
    "unlink",
    "write_bytes",
    "write_text",
]

_T = TypeVar("_T")
_Path = str | os.PathLike[str]
_BinaryMode = Literal["rb", "wb", "ab", "xb", "r+b", "w+b", "a+b", "x+b", "rb+", "wb+", "ab+"]
_TextMode = Literal["r", "w", "a", "x", "r+", "w+", "a+", "x+", "rt", "wt", "at", "xt"]


async def read_bytes(path: _Path) -> bytes:
    file, loop = Path(path), asyncio.get_running_loop()
    if isinstance(loop, WSLoop) and loop._home.join():
        data: bytes | None = loop._driver.poller.read_cached(str(file))
        if data is not None:
            await asyncio.sleep(0)  # Other tasks get their turn, as on the other path.
            return data
    return await spawn_blocking(file.read_bytes)


async def write_bytes(path: _Path, data: bytes | bytearray | memoryview) -> int:
    return await spawn_blocking(Path(path).write_bytes, data)


async def read_text(
    path: _Path, encoding: str | None = None, errors: str | None = None, newline: str | None = None
) -> str:
    def read() -> str:
        with Path(path).open(encoding=encoding, errors=errors, newline=newline) as file:
            return file.read()

    return await spawn_blocking(read)


async def write_text(
    path: _Path,
    data: str,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
) -> int:
    """The text is encoded first, so an encoding error leaves the file as it was."""

    def write() -> int:
        encoded = io.BytesIO()
        with io.TextIOWrapper(encoded, encoding, errors, newline) as text:
            length = text.write(data)
            text.flush()
            Path(path).write_bytes(encoded.getvalue())
        return length

    return await spawn_blocking(write)


async def mkdir(
    path: _Path, mode: int = 0o777, parents: bool = False, exist_ok: bool = False
) -> None:
    await spawn_blocking(Path(path).mkdir, mode, parents, exist_ok)


async def scandir(path: _Path = ".") -> list[os.DirEntry[str]]:
    """The entries know their types: `is_dir`, `is_file` and `is_symlink` will not block."""

    def scan() -> list[os.DirEntry[str]]:
        with os.scandir(Path(path)) as listing:
            entries = list(listing)
        for entry in entries:
            with contextlib.suppress(OSError):  # A loop of links, say. It raises when asked.
                entry.is_dir()
        return entries

    return await spawn_blocking(scan)


async def rmdir(path: _Path) -> None:
    await spawn_blocking(os.rmdir, path)


async def rmtree(path: _Path) -> None:
    await spawn_blocking(lambda: shutil.rmtree(path))


async def unlink(path: _Path, missing_ok: bool = False) -> None:
    await spawn_blocking(Path(path).unlink, missing_ok)


async def rename(source: _Path, target: _Path) -> None:
    """It replaces a target that exists."""
    await spawn_blocking(os.replace, source, target)


async def copy(source: _Path, target: _Path) -> Path:
    """A file's contents and permissions. Return the copy's path, as the target may be a folder."""
    return await spawn_blocking(lambda: Path(shutil.copy(source, target)))


async def stat(path: _Path, *, follow_symlinks: bool = True) -> os.stat_result:
    return await spawn_blocking(lambda: os.stat(path, follow_symlinks=follow_symlinks))


async def exists(path: _Path, *, follow_symlinks: bool = True) -> bool:
    """It raises if that cannot be known, as for lack of permission."""
    try:
        await stat(path, follow_symlinks=follow_symlinks)
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


async def chmod(path: _Path, mode: int) -> None:
    await spawn_blocking(os.chmod, path, mode)


async def link(original: _Path, path: _Path) -> None:
    await spawn_blocking(os.link, original, path)


async def symlink(original: _Path, path: _Path) -> None:
    await spawn_blocking(os.symlink, original, path)


async def readlink(path: _Path) -> Path:
    return await spawn_blocking(Path(path).readlink)


async def resolve(path: _Path, strict: bool = False) -> Path:
    return await spawn_blocking(Path(path).resolve, strict)


class File(Generic[AnyStr]):
    """From `open`. Calls run one at a time, in order. One that has begun always finishes."""

    def __init__(self, file: IO[AnyStr]) -> None:
        self._file: IO[AnyStr] = file
        self._turn = Mutex()

    @property
    def name(self) -> str:
        return self._file.name

    @property
    def closed(self) -> bool:
        return self._file.closed

    def fileno(self) -> int:
        return self._file.fileno()

    async def read(self, size: int = -1) -> AnyStr:
        return await self._call(self._file.read, size)

    async def readline(self, size: int = -1) -> AnyStr:
        return await self._call(self._file.readline, size)

    async def readlines(self, hint: int = -1) -> list[AnyStr]:
        return await self._call(self._file.readlines, hint)

    async def write(self, data: AnyStr) -> int:
        return await self._call(self._file.write, data)

    async def writelines(self, lines: Iterable[AnyStr]) -> None:
        await self._call(self._file.writelines, list(lines))

    async def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return await self._call(self._file.seek, offset, whence)

    async def tell(self) -> int:
        return await self._call(self._file.tell)

    async def truncate(self, size: int | None = None) -> int:
        return await self._call(self._file.truncate, size)

    async def flush(self) -> None:
        await self._call(self._file.flush)

    async def fsync(self) -> None:
        """Flush, and wait until the storage has it all."""
        await self._flushed(os.fsync)

    async def stat(self) -> os.stat_result:
        return await self._flushed(os.fstat)

    async def chmod(self, mode: int) -> None:
        await self._flushed(lambda descriptor: os.fchmod(descriptor, mode))

    async def _flushed(self, function: Callable[[int], _T]) -> _T:
        def flush_first() -> _T:
            self._file.flush()
            return function(self._file.fileno())

        return await self._call(flush_first)

    async def close(self) -> None:
        """The file closes even if this is cancelled."""
        await asyncio.shield(self._call(self._file.close))

    async def _call(self, function: Callable[..., _T], *args: Any) -> _T:
        turn = await self._turn.lock()
        try:
            future: asyncio.Future[_T] = spawn_blocking(_call_in_turn, turn, function, args)
        except BaseException:
            turn.release()
            raise
        return await asyncio.shield(future)  # A call that never ran would keep its turn.

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> AnyStr:
        if line := await self.readline():
            return line
        raise StopAsyncIteration

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *details: object) -> None:
        await self.close()


def _call_in_turn(turn: Guard, function: Callable[..., _T], args: tuple[Any, ...]) -> _T:
    with turn:
        return function(*args)


class _Opening(Coroutine[Any, Any, File[AnyStr]]):
    """A coroutine that `async with` also takes."""

    def __init__(self, coroutine: Coroutine[Any, Any, File[AnyStr]]) -> None:
        self._coroutine: Coroutine[Any, Any, File[AnyStr]] = coroutine

    def __await__(self) -> Generator[Any, None, File[AnyStr]]:
        return self._coroutine.__await__()

    def send(self, value: Any) -> Any:
        return self._coroutine.send(value)

    def throw(self, *error: Any) -> Any:
        return self._coroutine.throw(*error)

    def close(self) -> None:
        self._coroutine.close()

    async def __aenter__(self) -> File[AnyStr]:
        self._file: File[AnyStr] = await self._coroutine
        return self._file

    async def __aexit__(self, *details: object) -> None:
        await self._file.close()


async def _open(path: Path, *args: Any) -> File[Any]:
    opening: asyncio.Future[Any] = spawn_blocking(path.open, *args)
    try:
        return File(await asyncio.shield(opening))
    except asyncio.CancelledError:
        opening.add_done_callback(_close_unwanted)
        raise


def _close_unwanted(opening: asyncio.Future[IO[Any]]) -> None:
    if not opening.cancelled() and opening.exception() is None:
        opening.result().close()


@overload
def open(path: _Path, mode: _BinaryMode, buffering: int = -1) -> _Opening[bytes]: ...
@overload
def open(
    path: _Path,
    mode: _TextMode = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
) -> _Opening[str]: ...
@overload
def open(
    path: _Path,
    mode: str,
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
) -> _Opening[Any]: ...
def open(
    path: _Path,
    mode: str = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
) -> _Opening[Any]:
    """Open a File, by `async with` or by `await`."""
    return _Opening(_open(Path(path), mode, buffering, encoding, errors, newline))
