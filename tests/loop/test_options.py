import os
import sys

import pytest

import wsloop
from tests import programs
from wsloop._options import LoopOptions, Mode, parse


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    for option in LoopOptions.__annotations__:
        monkeypatch.delenv(f"WSLOOP_{option.upper()}", raising=False)


def test_defaults():
    options = parse({})
    cpus = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    assert options.workers == cpus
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
        ("service", "uvicorn", ValueError, "True or False"),
        ("neutral", 3, TypeError, "module names"),
        ("serial", "a/b", ValueError, "module names"),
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


@pytest.mark.parametrize(
    ("given", "variables", "mode", "parallel"),
    [
        ({}, {}, Mode.DEFAULT, "auto"),
        ({"parallel": False}, {}, Mode.SINGLE_THREADED, False),
        ({"parallel": "app"}, {}, Mode.WHOLE_APP, ("app",)),
        ({"service": True}, {}, Mode.SERVICE, True),
        ({}, {"SERVICE": " Yes", "PARALLEL": "app"}, Mode.SERVICE, ("app",)),
        ({"service": True}, {"PARALLEL": "0"}, Mode.SERVICE, True),
        ({"parallel": False}, {"SERVICE": "1"}, Mode.SINGLE_THREADED, False),
        ({"service": False}, {"SERVICE": "1"}, Mode.DEFAULT, "auto"),
    ],
)
def test_mode(monkeypatch, given, variables, mode, parallel):
    for name, value in variables.items():
        monkeypatch.setenv(f"WSLOOP_{name}", value)
    options = parse(given)
    if mode is Mode.SERVICE and sys.platform == "win32":
        mode = Mode.WHOLE_APP
    assert (options.mode, options.parallel) == (mode, parallel)
    assert options.whole_app == (mode in (Mode.WHOLE_APP, Mode.SERVICE))


def test_service_needs_workers(monkeypatch):
    with pytest.raises(ValueError, match="service=True with parallel=False"):
        parse({"service": True, "parallel": False})
    monkeypatch.setenv("WSLOOP_SERVICE", "1")
    monkeypatch.setenv("WSLOOP_PARALLEL", "off")
    with pytest.raises(ValueError, match="WSLOOP_SERVICE='1' with WSLOOP_PARALLEL='off'"):
        parse({})


@pytest.mark.parametrize("other", ["neutral", "parallel"])
def test_a_module_cannot_be_both_locked_and_free(other):
    assert parse({"serial": "lib.pool", other: "lib"}).serial == ("lib.pool",)
    with pytest.raises(ValueError, match=f"'lib' in both serial, .* and {other}"):
        parse({"serial": "a, lib", other: "lib"})


SETTINGS = {
    "workers": ("3", 3),
    "parallel": ("json", ("json",)),
    "service": ("on", True),
    "neutral": ("a, b", ("a", "b")),
    "serial": ("c", ("c",)),
    "max_blocking_threads": ("7", 7),
    "thread_keep_alive": ("0.5", 0.5),
    "global_queue_interval": ("5", 5),
    "event_interval": ("9", 9),
    "lifo_slot": ("0", False),
    "seed": ("0", 0),
    "histograms": ("1", True),
    "stats": ("no", False),
    "check": ("0", None),
}
SHOW = "from wsloop._options import parse; print(*(vars(parse({}))[n] for n in %r))"


def test_every_plain_option_has_a_variable_and_a_flag(monkeypatch, tmp_path):
    assert {name for name in LoopOptions.__annotations__ if name[:3] != "on_"} == set(SETTINGS)
    for name, (typed, meant) in SETTINGS.items():
        with monkeypatch.context() as patch:
            patch.setenv(f"WSLOOP_{name.upper()}", typed)
            assert getattr(parse({}), name) == meant
    flags = [f"--{name.replace('_', '-')}={typed}" for name, (typed, _) in SETTINGS.items()]
    programs.write(tmp_path / "app.py", SHOW % (list(SETTINGS),))
    shown = programs.output("-m", "wsloop", *flags, "app.py", cwd=tmp_path)
    assert shown.strip() == " ".join(str(meant) for _, meant in SETTINGS.values())


@pytest.mark.parametrize(
    ("flag", "variable", "shown"),
    [
        ("--service", "PARALLEL'] = '0", "True True"),
        ("--parallel=0", "SERVICE'] = '1", "False False"),
    ],
)
def test_a_flag_beats_a_variable_that_contradicts_it(tmp_path, flag, variable, shown):
    programs.write(tmp_path / "app.py", SHOW % (["service", "parallel"],))
    launch = f"import os; os.environ['WSLOOP_{variable}'; import wsloop.__main__ as m; m.main()"
    assert programs.output("-c", launch, flag, "app.py", cwd=tmp_path).strip() == shown


def test_workers_obey_pythons_cpu_count(tmp_path):
    show = SHOW % (["workers"],)
    assert programs.output("-X", "cpu_count=37", "-c", show, cwd=tmp_path) == "37\n"
    launch = (
        "import os, subprocess, sys; os.environ['PYTHON_CPU_COUNT'] = '41'; "
        f"subprocess.run([sys.executable, '-c', {show!r}])"
    )
    assert programs.output("-c", launch, cwd=tmp_path) == "41\n"
