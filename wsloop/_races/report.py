"""Tell the user of each race, once for each pair of lines."""

from __future__ import annotations

import ast
import atexit
import contextlib
import linecache
import re
import sys
from collections.abc import Callable
from typing import Any

from wsloop._cpython.operands import Operation
from wsloop._native.host import register_at_fork

EXIT_STATUS = 66  # As ThreadSanitizer's and Go's.
SILENCER = re.compile(r"#.*\bwsloop\s*:\s*ignore\b", re.I)
OR_SILENCE = "If it is harmless, end either line with `# wsloop: ignore`."

# All under STATE, or changed before the hooks are in.
reports: list[str] = []
_pairs: set[frozenset[object]] = set()
_modes: dict[str, None] = {}
_fail_at_exit: Callable[[int], None]
is_collected = False  # By a test runner, which prints the reports and sets the status itself.


def begin(fail_at_exit: Callable[[int], None]) -> None:
    global _fail_at_exit
    _fail_at_exit = fail_at_exit
    atexit.register(_conclude)
    register_at_fork(after_in_child=_forget)


def _forget() -> None:
    reports.clear()
    _fail_at_exit(0)


def checking(mode: str) -> None:
    if mode not in _modes:
        _modes[mode] = None
        _say(f"wsloop: checking for races in {mode}; all tasks run on one thread meanwhile")


def summary() -> str:
    count = {0: "no races", 1: "1 race"}.get(len(reports), f"{len(reports)} races")
    return f"wsloop: found {count} in {' and '.join(_modes)}"


def has_checked() -> bool:
    return bool(_modes)


def _conclude() -> None:
    _say(summary())


def _say(text: str) -> None:
    if not is_collected:
        # It may come in the middle of any line of the program, which must not get an error.
        with contextlib.suppress(OSError, ValueError, RuntimeError):
            print(text, file=sys.stderr, flush=True)


def race(first: Any, second: Any) -> None:
    spans = first.span, second.span
    if not all(span.run for span in spans):
        remedy = "hold one threading.Lock around both, as a plain thread is involved"
    elif any(span.holds for span in spans):
        remedy = "hold the same lock, for writing, around both"
    elif any(span.model.is_service for span in spans):
        remedy = "hold one threading.Lock around both, or an asyncio.Lock if they span an await"
    elif any(span.has_loop_lock and not span.name.startswith("task") for span in spans):
        remedy = "move the task's part into a function marked @wsloop.serial"
    else:
        remedy = "hold one asyncio.Lock around both, or mark their functions @wsloop.serial"
    subject = _subject((second if second.writes else first).site)
    _add(f"race on {subject}", [first, second], [], f"{remedy}.\n  {OR_SILENCE}")


def wrong_thread(access: Any, opened_at: str | None, opening: Any) -> None:
    who = "on the calling thread" if opening is None else f"by {opening.name}"
    _add(
        f"{_subject(access.site)} is a sqlite3 object, and belongs to the thread that opened it",
        [access],
        [f"  opened at {opened_at}, {who}" if opened_at else f"  opened before the loop, {who}"],
        "open it outside the loop or in the main task, and mark each function that uses it "
        "@wsloop.serial;\n  or pass check_same_thread=False and hold a lock.",
    )


def lost_local(stored: Any, read: Any) -> None:
    _add(
        f"{_subject(read.site)} is thread-local, but the task may change threads at an await",
        [stored, read],
        [],
        f"use a contextvars.ContextVar.\n  {OR_SILENCE}",
    )


def _add(heading: str, accesses: list[Any], notes: list[str], remedy: str) -> None:
    pair = frozenset((each.site.code.co_filename, each.site.positions.lineno) for each in accesses)
    if pair in _pairs:
        return
    _pairs.add(pair)
    if any(SILENCER.search(line) for each in accesses for line in _lines(each.site)):
        return
    lines, first = [f"wsloop: {heading}", *notes], accesses[0].span
    for access in accesses:
        code, number = access.site.code, access.site.positions.lineno
        verb = "use" if len(accesses) == 1 else "write" if access.writes else "read"
        is_namesake = access.span.actor != first.actor and access.span.name == first.name
        lines.append(
            f"  {verb} at {code.co_filename}:{number} in "
            f"{code.co_qualname}, by {access.span.name}{' (another)' if is_namesake else ''}"
        )
        lines += [f"      {line.strip()}" for line in _lines(access.site)[:1] if line.strip()]
    reports.append(text := "\n".join([*lines, f"  To fix it, {remedy}"]))
    _say(text)
    if not is_collected:
        _fail_at_exit(EXIT_STATUS)


def _lines(site: Any) -> list[str]:
    first, last = site.positions.lineno or 0, site.positions.end_lineno or 0
    if site.operation not in (Operation.CALL, Operation.ITEM, Operation.ATTRIBUTE):
        last = first  # A loop's or a test's may span the whole block.
    # Tools that forbid blocking calls in a loop raise what they like.
    with contextlib.suppress(Exception):
        return [linecache.getline(site.code.co_filename, n) for n in range(first, last + 1)]
    return []


def _subject(site: Any) -> str:
    """The variable, as the line spells it."""
    if site.operation in (Operation.GLOBAL, Operation.CELL):
        return str(site.name)
    try:
        lines = [line.encode() for line in _lines(site)]
        lines[-1] = lines[-1][: site.positions.end_col_offset]
        lines[0] = lines[0][site.positions.col_offset :]
        node: Any = ast.parse(b"".join(lines).strip()).body[0]
    except (SyntaxError, IndexError):
        return str(site.name or "an object")
    node = node.target if isinstance(node, ast.AugAssign) else getattr(node, "value", node)
    if isinstance(node, ast.Call) and site.operation == Operation.CALL:
        if site.verdict is not None and site.verdict.is_method:
            node = getattr(node.func, "value", node)
        elif node.args and not (isinstance(node.func, ast.Name) and node.func.id.endswith("attr")):
            node = node.args[0]
    return ast.unparse(node)
