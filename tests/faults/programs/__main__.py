import inspect
import pkgutil
import signal
import sys

from tests.faults.programs.stage import Stage

if __name__ == "__main__":
    # A shell starts background jobs with Ctrl-C ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    mode, name, *arguments = sys.argv[1:]
    stage, program = Stage(mode), pkgutil.resolve_name(f"tests.faults.programs.{name}")
    if inspect.iscoroutinefunction(program):
        stage.run(stage.while_busy(program, *arguments))
    else:
        program(stage, *arguments)
