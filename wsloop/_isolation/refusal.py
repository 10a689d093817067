"""Why a task stays at home, in words for its author."""

from __future__ import annotations

from types import CodeType


class Refusal(Exception):
    """The proof failed. The message gives the place, the cause and what to do."""

    def __init__(self, code: CodeType, line: int | None, cause: str, remedy: str) -> None:
        place = f"line {line or code.co_firstlineno} of {code.co_filename}"
        super().__init__(f"{place}, in {code.co_qualname}(), {cause}; {remedy}")


class Unfit(Exception):
    """A value that an isolated task may not hold. Whoever knows its name makes it a Refusal."""

    def __init__(self, value: object, description: str, remedy: str) -> None:
        self.value_id = id(value)
        self.description = description
        self.remedy = remedy

    def at(self, code: CodeType, line: int | None, subject: str, value: object) -> Refusal:
        verb = "is" if id(value) == self.value_id else "holds"
        return Refusal(code, line, f"{subject}, which {verb} {self.description}", self.remedy)


MOVE_OUT = (
    "do that in the caller and keep only the computation in this task, "
    "or vouch for the task with wsloop.spawn()"
)
RETURN_IT = "return the value instead, and let the caller store it"
FREEZE = "use a tuple, frozenset, bytes or other immutable value, or build it inside the task"
