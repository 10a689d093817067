from collections.abc import Callable
from typing import Any

flag = list[int]
resumer = Callable[[Any, flag], Any]

def make_resumable(kind: type, resume: resumer) -> None: ...
