import asyncio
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
