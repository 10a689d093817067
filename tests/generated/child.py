"""Run the programs that standard input names, one a line, and answer each with a line of JSON."""

import faulthandler
import gc
import json
import logging
import os
import signal
import sys
from pathlib import Path

from tests.generated import delays


def main(hang_seconds, delayed):
    if delayed == "delayed":
        delays.install()
    sys.path.append(str(Path(__file__).with_name("site-packages")))
    from tests.generated.stage import Stage

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits "ignore".
    sys.setswitchinterval(1e-4)
    sys.setrecursionlimit(150)
    logging.basicConfig(filename=os.devnull)
    faulthandler.enable()
    gc.freeze()
    for line in sys.stdin:
        mode, path = json.loads(line)
        faulthandler.dump_traceback_later(float(hang_seconds), exit=True)
        faults = Stage(mode).run(Path(path))
        gc.collect()
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(faults), flush=True)


main(*sys.argv[1:])
