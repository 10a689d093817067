from collections.abc import Callable
from typing import Any

flag = list[int]

def make_resumable(kind: type, resume: Callable[[Any, flag], Any]) -> None: ...
