"""A parallel loop says how it is set up, and warns of settings that do nothing."""

import re
import subprocess
import sysconfig

import pytest

from tests import programs

FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
HANDLERS = """
    import asyncio

    async def handle():
        await asyncio.sleep(0)

    async def serve():
        await asyncio.gather(handle(), handle())
"""


def log_of(tmp_path, source, *flags):
    programs.write(tmp_path / "main.py", source)
    result = programs.run("-m", "wsloop", *flags, "main.py", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    return result.stderr


@pytest.mark.parametrize(
    ("flags", "line"),
    [
        ("--parallel --workers 3 --poller poll", "whole-app mode, 3 workers, poll"),
        (
            "--service --parallel=app --workers 1 --poller poll",
            "service mode for app, 1 worker, poll",
        ),
        ("--workers 3", None),
        ("--parallel=0", None),
    ],
)
def test_a_parallel_loop_logs_its_settings_once(tmp_path, flags, line):
    programs.write(tmp_path / "app.py", HANDLERS)
    source = """
        import asyncio, logging, app

        async def main():  # As a server does, when it loads the app in its first step.
            logging.basicConfig(level="INFO")
            await app.serve()

        with asyncio.Runner() as runner:
            runner.run(main())
            runner.run(main())
    """
    gil = "off" if FREE_THREADED else "on"
    expected = f"INFO:wsloop:wsloop is running: {line}, GIL {gil}\n" if line else ""
    assert log_of(tmp_path, source, *flags.split()) == expected


@pytest.mark.parametrize("option", ["parallel", "neutral", "serial"])
def test_a_misspelt_module_is_reported_at_the_start(tmp_path, option):
    programs.write(tmp_path / "app" / "__init__.py", HANDLERS)
    programs.write(tmp_path / "app" / "later.py", "")
    source = """
        import asyncio, os, app

        async def main():
            await app.serve()
            os._exit(0)

        asyncio.run(main())
    """
    log = log_of(tmp_path, source, "--parallel", f"--{option}=app.later,app.ltaer,nowhere.at_all")
    assert re.findall(f"the {option} option names '(.*)', but there is no such", log) == [
        "app.ltaer",
        "nowhere.at_all",
    ]


def test_a_named_module_that_never_ran_is_reported(tmp_path):
    for name in "used", "unused":
        programs.write(tmp_path / f"{name}.py", HANDLERS)
    source = """
        import asyncio, used, unused
        asyncio.run(used.serve())
        asyncio.run(asyncio.sleep(0))
    """
    log = log_of(tmp_path, source, "--parallel=used,unused")
    assert re.findall("names '(.*)', but none of its code has run", log) == ["unused"]


@pytest.mark.parametrize("start", ["app.serve()", "main()"])
@pytest.mark.parametrize(
    ("folder", "flag", "warned"),
    [
        ("site-packages", "--parallel", True),
        ("site-packages", "--service", True),
        ("site-packages", "--parallel=app", False),
        ("src", "--parallel", False),
    ],
)
def test_an_installed_app_that_is_not_named_is_reported(tmp_path, start, folder, flag, warned):
    programs.write(tmp_path / folder / "app.py", HANDLERS)
    source = f"""
        import asyncio, sys
        sys.path.append({folder!r})
        import app

        {"async def main(): await app.serve()" if start == "main()" else ""}

        asyncio.run({start})
    """
    log = log_of(tmp_path, source, flag)
    assert log.count("name it: WSLOOP_PARALLEL=myapp") == log.count("\n") == warned


@pytest.mark.skipif(not FREE_THREADED, reason="the GIL is always on")
def test_a_gil_that_an_import_turned_on_is_reported(tmp_path):
    extension = """
        #include <Python.h>
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, "old"};
        PyMODINIT_FUNC PyInit_old(void) { return PyModuleDef_Init(&module); }
    """
    programs.write(tmp_path / "old.c", extension)
    link = sysconfig.get_config_var("LDSHARED").split()
    headers = f"-I{sysconfig.get_path('include')}"
    subprocess.run([*link, "-fPIC", headers, "old.c", "-o", "old.so"], cwd=tmp_path, check=True)
    source = """
        import asyncio, sys

        async def main():
            import old  # It does not declare that it can run without the GIL.
            assert sys._is_gil_enabled()

        asyncio.run(main())
    """
    assert log_of(tmp_path, source, "--parallel").count("has turned the GIL back on") == 1
    asked = "-X", "gil=1", "-m", "wsloop", "--parallel", "main.py"
    assert programs.output(*asked, cwd=tmp_path) == ""
