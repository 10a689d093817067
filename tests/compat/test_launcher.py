"""`python -m wsloop PROGRAM` differs from `python PROGRAM` in the loop alone."""

import py_compile
import signal
import zipapp

import pytest

from tests import programs

INTROSPECT = """
    import atexit, os, pickle, sys

    class Local: ...

    print(__name__, __file__, __package__, __spec__ and __spec__.name, type(__loader__).__name__)
    print(sys.argv, os.path.abspath(sys.path[0]), sys.stdin.read(), __builtins__.__name__)
    atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Local()))), sys.argv))
    sys.exit(7)
"""
REPORT = """
    import asyncio

    async def report():
        loop = asyncio.get_running_loop()
        print(type(loop).__name__, loop.metrics().num_workers)
"""


@pytest.mark.parametrize(
    "program", ["app/script.py", "app/script.pyc", "app", "app.pyz", "-m app", "-m app.script"]
)
def test_the_program_cannot_tell(tmp_path, program):
    for name in "script.py", "__main__.py":
        programs.write(tmp_path / "app" / name, INTROSPECT)
    py_compile.compile(tmp_path / "app/script.py", tmp_path / "app/script.pyc")
    zipapp.create_archive(tmp_path / "app", tmp_path / "app.pyz")
    words = [*program.split(), "--workers", "-m", "two words", "--help", ""]
    plain = programs.run(*words, cwd=tmp_path, stdin="typed")
    ours = programs.run("-m", "wsloop", *words, cwd=tmp_path, stdin="typed")
    assert (plain.returncode, plain.stderr, plain.stdout.count("\n")) == (7, "", 3)
    assert (ours.returncode, ours.stderr, ours.stdout) == (7, "", plain.stdout)


def test_every_way_to_make_a_loop_gives_wsloop(tmp_path):
    ways = """
    import threading, uvloop

    asyncio.run(report())
    with asyncio.Runner() as runner:
        runner.run(report())
    loop = asyncio.new_event_loop()
    loop.run_until_complete(report())
    loop.close()
    uvloop.run(report())
    threading.Thread(target=asyncio.run, args=[report()]).start()
    """
    programs.write(tmp_path / "app.py", REPORT + ways)
    words = "-W", "error", "-m", "wsloop", "--workers", "3", "app.py"
    assert programs.output(*words, cwd=tmp_path) == "WSLoop 3\n" * 5


@pytest.mark.parametrize(
    ("ending", "status", "last_line"),
    [
        ("raise LookupError('lost')", 1, "LookupError: lost"),
        ("raise SystemExit('giving up')", 1, "giving up"),
        ("signal.raise_signal(2); await asyncio.sleep(30)", -signal.SIGINT, "KeyboardInterrupt"),
        ("if", 1, "SyntaxError: invalid syntax"),
    ],
)
def test_a_failure_ends_as_it_would_have(tmp_path, ending, status, last_line):
    source = f"""
        import asyncio, signal

        async def main():
            {ending}

        signal.signal(signal.SIGINT, signal.default_int_handler)
        asyncio.run(main())
    """
    programs.write(tmp_path / "app.py", source)
    result = programs.run("-m", "wsloop", "app.py", cwd=tmp_path)
    assert (result.returncode, result.stderr.splitlines()[-1]) == (status, last_line)


@pytest.mark.parametrize(
    ("words", "status", "advice"),
    [
        ("", 2, "name a script, or a module after -m"),
        ("-m", 2, "name a script, or a module after -m"),
        ("json.tool", 2, "for a module, put -m before its name"),
        ("-m no_such_module", 1, "No module named no_such_module"),
        ("--workers none -m this", 2, "workers='none'; give a whole number"),
        ("--wrokers=2 -m this", 2, "unrecognized arguments: --wrokers=2"),
    ],
)
def test_a_wrong_command_line_is_explained(tmp_path, words, status, advice):
    result = programs.run("-m", "wsloop", *words.split(), cwd=tmp_path)
    assert (result.returncode, result.stdout) == (status, "")
    assert advice in result.stderr and "Traceback" not in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_multiprocessing_finds_the_programs_functions(tmp_path, method):
    source = f"""
        import asyncio, concurrent.futures, multiprocessing

        def square(number):
            return asyncio.run(asyncio.sleep(0, number * number))

        async def main():
            context = multiprocessing.get_context({method!r})
            with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
                loop = asyncio.get_running_loop()
                print(type(loop).__name__, await loop.run_in_executor(pool, square, 12))

        if __name__ == "__main__":
            asyncio.run(main())
    """
    programs.write(tmp_path / "app.py", source)
    assert programs.output("-m", "wsloop", "app.py", cwd=tmp_path) == "WSLoop 144\n"


def test_a_scripts_constants_are_counted_no_more_than_under_python(tmp_path):
    programs.write(tmp_path / "app.py", "import sys; print(sys.getrefcount(1.0625) > 1 << 29)")
    direct = programs.output("app.py", cwd=tmp_path)
    assert programs.output("-m", "wsloop", "app.py", cwd=tmp_path) == direct
