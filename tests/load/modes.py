"""The ways to run a program's tasks."""

import asyncio
from unittest import mock

import wsloop
from wsloop._isolation import planner

# The loop's options, and what starts a task.
MODES = {
    "serial": ({"parallel": False}, asyncio.create_task),
    "default": ({"parallel": "auto"}, asyncio.create_task),
    "spawn": ({"parallel": "auto"}, wsloop.spawn),
    "whole-app": ({"parallel": True}, asyncio.create_task),
}


def finishing_every_proof():
    """For a wait until steps move: a slow proof would be put off for a minute."""
    return mock.patch.multiple(planner, MIN_PROOF_NS=30 * 10**9, BACKOFF=1)


def worker_polls(loop):
    return sum(worker.poll_count for worker in loop.metrics().workers)


def run_strictly(main, **options):
    """As wsloop.run, but whatever reaches the exception handler is an error."""
    reports = []

    async def watched():
        asyncio.get_running_loop().set_exception_handler(lambda _, report: reports.append(report))
        return await main

    result = wsloop.run(watched(), **options)
    if reports:
        raise AssertionError(f"{len(reports)} reports, the first being {reports[0]}")
    return result
