"""Misuse never crashes. tests/io has more: foreign writers, and callbacks that close."""

import asyncio

import pytest

import wsloop
from wsloop._cpython.compat import StockLoop


def test_wrong_arguments_and_use_after_close(run, ours):
    outcome = run("misuse:wrong_arguments_then_use_after_close")
    assert (outcome.code, outcome.said) == (0, ["works"]), outcome.errors


@pytest.mark.parametrize("mode", ["default"])
def test_objects_that_were_never_initialised(run):
    outcome = run("misuse:never_initialised")
    assert (outcome.code, outcome.said) == (0, ["survived"]), outcome.errors


@pytest.mark.parametrize("mode", ["default"])
def test_a_long_chain_of_objects_is_freed_without_recursion(run):
    run("misuse:long_chains").check(["freed"] * 6)


def test_loop_calls_from_other_threads_are_all_carried_out(run, ours):
    outcome = run("misuse:loop_calls_from_other_threads")
    outcome.check(["works", "300 later 6 refused 300 soon 300 task"])


@pytest.mark.parametrize("mode", ["default", "spawn"])
@pytest.mark.parametrize("security", ["tcp", pytest.param("tls", marks=pytest.mark.slow)])
def test_a_buffer_resized_during_a_write(run, security):
    run("misuse:buffer_resized_by_another_thread", security).check(["the end"])


CALLS = {
    "call_soon": (int,),
    "call_later": (0, int),
    "call_at": (0, int),
    "call_soon_threadsafe": (int,),
    "run_in_executor": (None, int),
    "add_reader": (0, int),
    "add_writer": (1, int),
    "run_forever": (),
}
factories = pytest.mark.parametrize("factory", [StockLoop, wsloop.new_event_loop])


@factories
@pytest.mark.parametrize("method", CALLS)
def test_a_closed_loop_refuses_work(factory, method):
    loop = factory()
    loop.close()
    with pytest.raises(RuntimeError, match="Event loop is closed"):
        getattr(loop, method)(*CALLS[method])


@factories
@pytest.mark.parametrize("method", ["call_soon", "call_later", "call_at"])
def test_debug_mode_refuses_another_thread(factory, method):
    async def main():
        await asyncio.to_thread(getattr(asyncio.get_running_loop(), method), *CALLS[method])

    runner = asyncio.Runner(debug=True, loop_factory=factory)
    with runner, pytest.raises(RuntimeError, match="Non-thread-safe operation"):
        runner.run(main())
