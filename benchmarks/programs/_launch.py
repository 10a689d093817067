"""`python _launch.py LOOP PROGRAM`: run it, then say on stderr how long `asyncio.run` took."""

import asyncio
import runpy
import sys
import time
from typing import Any

loop, program = sys.argv[1:]
run = __import__(loop).run
seconds = 0.0


def timed(main: Any) -> Any:
    global seconds
    began = time.perf_counter()
    result = run(main)
    seconds += time.perf_counter() - began
    return result


asyncio.run = timed
runpy.run_path(program, run_name="__main__")
print(seconds, file=sys.stderr)
