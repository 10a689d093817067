"""Not compiled, so that a profiler sees the call."""


def woke() -> None:
    """pyinstrument charges the time since the last call or return to the context of the next.

    On asyncio that is the selector's, outside every task, so a sleep counts as waiting. Without
    this call it would count as work of the task that runs next.
    """
