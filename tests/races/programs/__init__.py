"""Programs for the race finder. It must report the lines that end in `# race`, and no others."""

import inspect

CASES = {}


def case(function=None, **options):
    if function is None:
        return lambda function: case(function, **options)
    CASES[f"{function.__module__.rpartition('.')[2]}.{function.__name__}"] = function, options
    return function


def marked_lines(function):
    lines, first = inspect.getsourcelines(function)
    return [number for number, line in enumerate(lines, first) if line.endswith("# race\n")]
