"""Why a task stays at home, in words for its author."""

from __future__ import annotations

from types import CodeType


class Refusal(Exception):
    """The proof failed. The message gives the place, the cause and what to do."""

    index = 0  # Among the steps that were proved together.

    def __init__(self, code: CodeType, line: int | None, cause: str, remedy: str) -> None:
        place = f"line {line or code.co_firstlineno} of {code.co_filename}"
        super().__init__(f"{place}, in {code.co_qualname}(), {cause}; {remedy}")


class Costly(Refusal):
    """The proof was given up, as it would cost more than the steps could gain."""


MOVE_OUT = (
    "do that in the caller and keep only the computation in this task, "
    "or vouch for the task with wsloop.spawn()"
)
RETURN_IT = "return the value instead, and let the caller store it"
OWN_COPY = "give each task its own, or change it only when the task's work is done"
UNPATCH = "undo the patch, or use wsloop.spawn()"
