"""The ring reads a file only if all of it is in memory. All else is left to the blocking pool."""

import ctypes
import os

import pytest

from tests.io.support import noise

RWF_NOWAIT = 8


@pytest.fixture
def read(loop, ours):
    before = os.listdir("/dev/fd")
    yield lambda path: loop._driver.poller.read_cached(str(path))
    assert os.listdir("/dev/fd") == before


@pytest.fixture
def file(tmp_path):
    return tmp_path / "naïve"


def can_read_without_waiting(file):
    """Through the C library, as some builds of Python lack os.RWF_NOWAIT."""
    byte = ctypes.c_char()
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(byte), 1)
    with file.open("rb") as opened:
        return (
            ctypes.CDLL(None).preadv2(opened.fileno(), vector, 1, ctypes.c_long(0), RWF_NOWAIT) == 1
        )


@pytest.mark.parametrize("size", [1, 4096, 256 * 1024 - 1])
def test_a_file_in_memory_is_read_whole(read, kind, file, size):
    file.write_bytes(noise(size))
    if kind == "io_uring" and not can_read_without_waiting(file):
        pytest.skip("this file system has no reads that cannot wait")
    assert read(file) == (noise(size) if kind == "io_uring" else None)


@pytest.mark.parametrize("size", [0, 256 * 1024, 2_000_000])
def test_an_empty_or_large_file_is_declined(read, file, size):
    file.write_bytes(bytes(size))
    assert read(file) is None


@pytest.mark.skipif(not hasattr(os, "posix_fadvise"), reason="needs posix_fadvise")
def test_a_part_of_a_file_is_never_taken_for_the_whole(read, file):
    data = noise(200_000)
    with file.open("wb", buffering=0) as opened:
        for start in range(0, len(data), 4096):  # So that it is cached in small pieces.
            opened.write(data[start : start + 4096])
        os.fsync(opened.fileno())
        os.posix_fadvise(opened.fileno(), 65536, 0, os.POSIX_FADV_DONTNEED)
    assert read(file) in (None, data)


def test_what_is_not_a_plain_file_is_declined(read, file):
    file.write_bytes(b"x")
    for path in (f"{file}\0more", f"{file}-missing", file.parent, os.devnull, "/proc/self/status"):
        assert read(path) is None


def test_a_fifo_keeps_its_bytes(read, file):
    os.mkfifo(file)
    reader = os.open(file, os.O_RDONLY | os.O_NONBLOCK)
    writer = os.open(file, os.O_WRONLY)
    os.write(writer, b"kept")
    assert read(file) is None
    assert os.read(reader, 9) == b"kept"
    os.close(reader)
    os.close(writer)
