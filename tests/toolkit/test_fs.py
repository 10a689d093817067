import asyncio
import errno
import os
import threading

import pytest

import wsloop
from wsloop import fs


async def test_whole_files(tmp_path):
    path = tmp_path / "file"
    assert await fs.write_text(path, "é\n", "latin-1", newline="\r\n") == 2
    assert await fs.read_bytes(str(path)) == b"\xe9\r\n"
    assert await fs.read_text(path, "latin-1") == "é\n"
    assert await fs.write_bytes(path, b"kept") == 4
    with pytest.raises(UnicodeEncodeError):
        await fs.write_text(path, "é", "ascii")
    with pytest.raises(TypeError):
        await fs.write_bytes(path, "text")
    assert path.read_bytes() == b"kept"
    with pytest.raises(FileNotFoundError):
        await fs.read_text(tmp_path / "missing")


async def test_read_write_seek_and_lines(tmp_path):
    async with fs.open(tmp_path / "file", "w+") as file:
        await file.write("one\n")
        await file.writelines(["two\n", "three"])
        await file.seek(0)
        assert (await file.read(2), await file.tell()) == ("on", 2)
        assert [line async for line in file] == ["e\n", "two\n", "three"]
    assert file.closed
    with pytest.raises(ValueError, match="closed file"):
        await file.read()


@pytest.mark.options(max_blocking_threads=1)
async def test_cancelled_calls_finish_in_order_and_the_file_closes(tmp_path, begin):
    file = await fs.open(tmp_path / "file", "wb")
    gate = threading.Event()
    wsloop.spawn_blocking(gate.wait)
    for task in [await begin(file.write(b"written")), await begin(file.close())]:
        task.cancel()
    await asyncio.sleep(0)
    gate.set()
    await file.close()
    assert (tmp_path / "file").read_bytes() == b"written"


@pytest.mark.filterwarnings("error")
async def test_open_that_blocks_can_be_cancelled_and_leaks_nothing(tmp_path, begin):
    os.mkfifo(tmp_path / "pipe")
    opening = await begin(fs.open(tmp_path / "pipe", "wb"))
    opening.cancel()
    assert await fs.read_bytes(tmp_path / "pipe") == b""  # It ends when the writer is closed.


def test_parallel_tasks_share_a_file(run_in_each_mode, tmp_path):
    lines = [f"{number}\n" for number in range(100)]

    async def main():
        async with fs.open(tmp_path / "file", "w") as file:
            await asyncio.gather(*(wsloop.spawn(file.write(line)) for line in lines))

    run_in_each_mode(main())
    assert sorted((tmp_path / "file").read_text().splitlines(True), key=int) == lines


async def test_directories(tmp_path):
    with pytest.raises(FileNotFoundError):
        await fs.mkdir(tmp_path / "a/b")
    await fs.mkdir(tmp_path / "a/b", 0o700, parents=True)
    await fs.mkdir(str(tmp_path / "a/b"), exist_ok=True)
    with pytest.raises(FileExistsError):
        await fs.mkdir(tmp_path / "a/b")
    assert (tmp_path / "a/b").stat().st_mode & 0o777 == 0o700
    (tmp_path / "a/file").touch()
    (tmp_path / "a/loop").symlink_to("loop")
    entries = {entry.name: entry for entry in await fs.scandir(tmp_path / "a")}
    assert sorted(entries) == ["b", "file", "loop"]
    assert entries["b"].is_dir() and entries["file"].is_file() and entries["loop"].is_symlink()
    with pytest.raises(OSError, match="not empty"):
        await fs.rmdir(tmp_path / "a")
    await fs.rmdir(tmp_path / "a/b")
    assert not (tmp_path / "a/b").exists()
    await fs.rmtree(tmp_path / "a")
    assert await fs.scandir(tmp_path) == []


async def test_names_and_links(tmp_path):
    first, second, hard, soft = (tmp_path / name for name in ("first", "second", "hard", "soft"))
    first.write_text("data")
    await fs.chmod(first, 0o640)
    assert await fs.copy(first, second) == second
    assert (second.read_text(), second.stat().st_mode & 0o777) == ("data", 0o640)
    await fs.link(first, hard)
    await fs.symlink("first", soft)
    assert (await fs.stat(soft)).st_nlink == 2
    assert await fs.stat(soft, follow_symlinks=False) == soft.lstat()
    assert (str(await fs.readlink(soft)), await fs.resolve(soft)) == ("first", first.resolve())
    await fs.rename(first, second)
    assert second.samefile(hard)
    assert not await fs.exists(soft) and await fs.exists(soft, follow_symlinks=False)
    assert not await fs.exists(hard / "below")
    with pytest.raises(FileNotFoundError):
        await fs.resolve(soft, strict=True)
    await fs.symlink("soft", first)
    with pytest.raises(OSError, match=os.strerror(errno.ELOOP)):
        await fs.exists(soft)
    await fs.unlink(hard)
    await fs.unlink(hard, missing_ok=True)
    with pytest.raises(FileNotFoundError):
        await fs.unlink(hard)


async def test_an_open_files_metadata_counts_what_was_written(tmp_path):
    async with fs.open(tmp_path / "file", "w") as file:
        await file.write("four")
        assert (await file.stat()).st_size == 4
        await file.chmod(0o600)
        await file.write("more")
        await file.fsync()
        assert (tmp_path / "file").read_text() == "fourmore"
    assert (tmp_path / "file").stat().st_mode & 0o777 == 0o600
