"""A program written for uvloop needs only the module's name changed."""

from tests import programs

PROGRAM = """
    import asyncio, warnings
    import wsloop as uvloop

    class Mine(uvloop.Loop):
        pass

    class MyPolicy(uvloop.EventLoopPolicy):
        pass

    async def show():
        loop = asyncio.get_running_loop()
        await asyncio.sleep(0.001)
        print(type(loop).__name__, isinstance(loop, uvloop.Loop), loop.get_debug())

    uvloop.run(show(), debug=True)
    uvloop.run(show(), loop_factory=Mine)
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        runner.run(show())
    uvloop.install()
    asyncio.run(show())
    warnings.simplefilter("ignore", DeprecationWarning)
    asyncio.set_event_loop_policy(MyPolicy())
    asyncio.run(show())
"""


def test_each_of_uvloops_ways_to_start(tmp_path):
    programs.write(tmp_path / "app.py", PROGRAM)
    lines = programs.output("app.py", cwd=tmp_path).splitlines()
    assert lines == ["WSLoop True True", "Mine True False", *["WSLoop True False"] * 3]
