"""Tell whether a method is still the standard library's own, so that a shortcut may pass it by."""

from __future__ import annotations

from asyncio import StreamReaderProtocol, streams
from types import MethodType, ModuleType
from typing import Any

from wsloop._cpython.originals import is_original


def is_stock(instance: object, name: str, module: ModuleType) -> bool:
    """False if a subclass overrides the method, or the class or the instance is patched."""
    method = getattr(instance, name)
    if type(method) is not MethodType or method.__self__ is not instance:
        return False
    function: Any = method.__func__
    return is_original(function, name) and function.__globals__ is module.__dict__


def reader_buffer(protocol: Any) -> bytearray | None:
    """The StreamReader buffer that `protocol.data_received` is sure to append to, if any."""
    if type(protocol) is StreamReaderProtocol and is_stock(protocol, "data_received", streams):
        reader = getattr(protocol, "_stream_reader")  # noqa: B009 (it has no type stub)
        if reader is not None and is_stock(reader, "feed_data", streams) and not reader._eof:
            buffer = reader._buffer
            if type(buffer) is bytearray:
                return buffer
    return None
