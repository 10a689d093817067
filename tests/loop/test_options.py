import os

import pytest

import wsloop
from wsloop._options import parse


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    monkeypatch.delenv("WSLOOP_WORKERS", raising=False)
    monkeypatch.delenv("WSLOOP_PARALLEL", raising=False)


def test_defaults():
    options = parse({})
    assert options.workers == len(os.sched_getaffinity(0))
    assert (options.parallel, options.neutral, options.lifo_slot) == ("auto", (), True)
    assert (options.max_blocking_threads, options.thread_keep_alive) == (512, 10)
    assert (options.global_queue_interval, options.event_interval) == (None, 61)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("", "auto"),
        (" Auto ", "auto"),
        ("1", True),
        ("TRUE", True),
        ("yes ", True),
        ("0", False),
        ("Off", False),
        ("MyApp", ("MyApp",)),
        (" app.a , app.b, ", ("app.a", "app.b")),
    ],
)
def test_parallel_as_people_type_it(monkeypatch, typed, meant):
    monkeypatch.setenv("WSLOOP_PARALLEL", typed)
    assert parse({}).parallel == meant


def test_arguments_win_over_the_environment(monkeypatch):
    monkeypatch.setenv("WSLOOP_WORKERS", " 3 ")
    monkeypatch.setenv("WSLOOP_PARALLEL", "1")
    assert (parse({}).workers, parse({}).parallel) == (3, True)
    options = parse({"workers": 5, "parallel": False})
    assert (options.workers, options.parallel) == (5, False)


@pytest.mark.parametrize(
    ("name", "value", "error", "fix"),
    [
        ("workers", 0, ValueError, "whole number from 1 to 1024"),
        ("workers", 10**6, ValueError, "whole number from 1 to 1024"),
        ("workers", 1.5, TypeError, "whole number"),
        ("workers", True, TypeError, "whole number"),
        ("workers", "many", ValueError, "whole number"),
        ("parallel", 4, ValueError, "the workers option"),
        ("parallel", [], ValueError, "module names"),
        ("parallel", "my/app.py", ValueError, "module names"),
        ("parallel", [os], TypeError, "module names"),
        ("parallel", 0.5, TypeError, "'auto'"),
        ("neutral", 3, TypeError, "module names"),
        ("max_blocking_threads", 0, ValueError, "at least 1"),
        ("thread_keep_alive", -1, ValueError, "seconds"),
        ("thread_keep_alive", float("nan"), ValueError, "seconds"),
        ("thread_keep_alive", None, TypeError, "seconds"),
        ("global_queue_interval", 0, ValueError, "at least 1"),
        ("event_interval", -3, ValueError, "at least 1"),
        ("lifo_slot", "maybe", ValueError, "True or False"),
        ("seed", "x", ValueError, "whole number"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_bad_option_names_itself_its_value_and_the_fix(name, value, error, fix):
    async def main():
        raise AssertionError("must not run")

    for make in (wsloop.new_event_loop, wsloop.WSPolicy, lambda **bad: wsloop.run(main(), **bad)):
        with pytest.raises(error) as caught:
            make(**{name: value})
        assert f"{name}={value!r}" in str(caught.value)
        assert fix in str(caught.value)


def test_bad_variable_is_named(monkeypatch):
    monkeypatch.setenv("WSLOOP_WORKERS", "two")
    with pytest.raises(ValueError, match="WSLOOP_WORKERS='two'"):
        wsloop.new_event_loop()


def test_unknown_option_gets_a_guess():
    with pytest.raises(TypeError, match="no option 'Worker'; did you mean workers"):
        wsloop.new_event_loop(Worker=2)


def test_policy_makes_many_loops_from_an_iterator_of_names():
    policy = wsloop.WSPolicy(neutral=iter(["a", "b"]))
    for _ in range(2):
        loop = policy.new_event_loop()
        loop.close()
        assert loop._options.neutral == ("a", "b")
