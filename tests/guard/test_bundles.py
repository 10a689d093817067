"""Code whose path says nothing of its origin: archives, frozen programs and bare bytecode."""

import compileall
import zipapp

import pytest

from tests.programs import output, write

HELD = "import asyncio\ndef held(): return asyncio.get_running_loop()._home.lock.held()\n"
FILES = {
    "library-1.0.dist-info/RECORD": "library/__init__.py,,\nsingle.py,,\n",
    "library/__init__.py": HELD,
    "single.py": HELD,
    "own.py": HELD + "async def work(): return held()",
    "__main__.py": """
        import asyncio, sys, wsloop, library, own, single

        async def work():
            print(library.held(), single.held(), await own.work(), own.held())
            asyncio.Queue().empty()
            print(asyncio.get_running_loop()._home.lock.held())

        async def main():
            await asyncio.create_task(work())

        wsloop.run(main(), parallel=sys.argv[1:] or True)
    """,
}
# As PyInstaller does: every module, asyncio's too, has a relative file name and no source.
FREEZE = """
    import importlib.machinery, os, runpy, sys

    class Frozen(importlib.machinery.SourceFileLoader):
        def get_code(self, name):
            return compile(self.get_data(self.path), name.replace(".", "/") + ".py", "exec")

    class Finder:
        def find_spec(name, path, target=None):
            spec = importlib.machinery.PathFinder.find_spec(name, path)
            if spec and name.partition(".")[0] in ("asyncio", "library", "own", "single"):
                spec.loader = Frozen(name, spec.origin)
                return spec

    sys.frozen = True
    sys.meta_path.insert(0, Finder)
    sys.path.append(os.path.abspath("app"))
    exec(compile(open("app/__main__.py").read(), "app.py", "exec"))
"""


@pytest.fixture
def app(tmp_path):
    for name, text in FILES.items():
        write(tmp_path / "app" / name, text)
    return tmp_path / "app"


def test_zipapp_tells_its_libraries_from_its_own_modules(app):
    zipapp.create_archive(app)
    assert output("app.pyz", cwd=app.parent) == "True True False False\nTrue\n"


def test_bytecode_without_its_source_is_judged_by_where_it_is(app):
    compileall.compile_dir(app / "library", ddir="/built/elsewhere", legacy=True, quiet=1)
    (app / "library/__init__.py").unlink()
    assert output("app", cwd=app.parent) == "True True False False\nTrue\n"


@pytest.mark.parametrize(("names", "own"), [([], True), (["__main__", "own"], False)])
def test_frozen_program_shares_every_module_that_is_not_named(app, names, own):
    write(app.parent / "freeze.py", FREEZE)
    assert output("freeze.py", *names, cwd=app.parent) == f"True True {own} {own}\nTrue\n"
