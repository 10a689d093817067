"""The pool as a ThreadPoolExecutor, for when a tool has patched that class or its threads."""

from __future__ import annotations

import concurrent.futures
import functools
import sys
from typing import Any

from wsloop._blocking.pool import Pool


class _Queue:
    """Stands in for the executor's work queue, so that its own `submit` feeds the pool."""

    def __init__(self, pool: Pool, args: tuple[object, ...]) -> None:
        self._pool = pool
        self._args = args
        self.unfinished: set[concurrent.futures.Future[object]] = set()  # It locks for itself.

    def put(self, item: Any) -> None:
        if item is not None:  # None would wake the executor's own threads.
            self._pool.submit_item(item.run, self._args, item.future)
            self.unfinished.add(item.future)
            item.future.add_done_callback(self.unfinished.discard)

    def qsize(self) -> int:
        return self._pool.gauges()["blocking_queue_depth"]


@functools.cache
def _subclass_of(base: Any) -> Any:
    class PoolExecutor(base):  # type: ignore[misc]
        def _use(self, pool: Pool, limit: int) -> None:
            args = (self._create_worker_context(),) if sys.version_info >= (3, 14) else ()
            self._work_queue = _Queue(pool, args)
            self._max_workers = limit

        def _adjust_thread_count(self) -> None:
            pass

        def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
            """The pool is the loop's, and may yet serve another executor."""
            super().shutdown(wait=False)
            unfinished = self._work_queue.unfinished.copy()
            if cancel_futures:
                unfinished = {future for future in unfinished if not future.cancel()}
            if wait:
                concurrent.futures.wait(unfinished)

    return PoolExecutor


def executor_for(pool: Pool, limit: int) -> Any:
    """None if the class has been replaced by something else, which asyncio must call itself."""
    base: object = concurrent.futures.ThreadPoolExecutor
    if not (isinstance(base, type) and hasattr(base, "_adjust_thread_count")):
        return None
    executor = _subclass_of(base)(thread_name_prefix="asyncio")
    executor._use(pool, limit)
    return executor
