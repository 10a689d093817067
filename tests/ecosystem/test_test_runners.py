"""pytest-asyncio and unittest put a user's tests on wsloop."""

import sys

import pytest

from tests import programs

pytestmark = pytest.mark.slow

TESTS = """
    import asyncio, pytest, pytest_asyncio, wsloop

    @pytest_asyncio.fixture
    async def fixtures_loop():
        yield asyncio.get_running_loop()
        await asyncio.to_thread(int)

    @pytest.mark.asyncio
    async def test_with_a_fixture(fixtures_loop):
        assert fixtures_loop is await wsloop.spawn(running_loop())
        assert fixtures_loop.metrics().num_workers == 3

    async def running_loop():
        return asyncio.get_running_loop()

    shared = []

    @pytest.mark.asyncio(loop_scope="module")
    @pytest.mark.parametrize("again", [False, True])
    async def test_on_a_shared_loop(again):
        shared.append(asyncio.get_running_loop())
        assert type(shared[0]) is wsloop.WSLoop and shared[0] is shared[-1]
"""
HOOK = """
    import functools, wsloop

    def pytest_asyncio_loop_factories(config, item):
        return {"wsloop": functools.partial(wsloop.new_event_loop, workers=3)}
"""
POLICY = """
    import pytest, wsloop

    @pytest.fixture(scope="session")
    def event_loop_policy():
        return wsloop.WSPolicy(workers=3)
"""


@pytest.mark.parametrize("conftest", [HOOK, POLICY], ids=["hook", "policy"])
def test_pytest_asyncio(tmp_path, monkeypatch, conftest):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    programs.write(tmp_path / "conftest.py", conftest)
    programs.write(tmp_path / "test_app.py", TESTS)
    words = "-m", "pytest", "-p", "asyncio", "-o", "asyncio_default_fixture_loop_scope=function"
    assert "3 passed" in programs.output(*words, cwd=tmp_path)


@pytest.mark.parametrize(
    "line",
    [
        "wsloop.install()",
        pytest.param(
            "Case.loop_factory = staticmethod(wsloop.new_event_loop)",
            marks=pytest.mark.skipif(sys.version_info < (3, 13), reason="new in 3.13"),
        ),
    ],
)
def test_isolated_asyncio_test_case(tmp_path, line):
    source = f"""
        import asyncio, unittest, wsloop

        class Case(unittest.IsolatedAsyncioTestCase):
            async def asyncSetUp(self):
                self.task = wsloop.spawn(asyncio.sleep(0.001, "slept"))
                self.addAsyncCleanup(asyncio.to_thread, print, "cleaned")

            async def test_it(self):
                print(type(self.task.get_loop()).__name__, await self.task)

            async def test_that_fails(self):
                self.fail(await self.task)

        {line}
        unittest.main()
    """
    programs.write(tmp_path / "app.py", source)
    result = programs.run("app.py", cwd=tmp_path)
    assert result.stdout == "WSLoop slept\ncleaned\ncleaned\n"
    assert "AssertionError: slept" in result.stderr and "(failures=1)" in result.stderr
