"""The six tool ids of sys.monitoring, for which every thread of the process competes."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterable
from typing import Any

_monitoring: Any = getattr(sys, "monitoring", None)


def tool_names() -> list[str | None]:
    return [_monitoring.get_tool(number) for number in range(6)] if _monitoring else []


def claim_tool(name: str, numbers: Iterable[int]) -> int:
    """Take the first of these that is free. Return -1 if none is."""
    for number in numbers:
        with contextlib.suppress(ValueError):
            _monitoring.use_tool_id(number, name)
            return number
    return -1


def find_tool(name: str) -> int:
    """Or -1. Unlike a variable, this is right even if a fork or Ctrl-C has cut a claim short."""
    names = tool_names()
    return names.index(name) if name in names else -1
