"""Run the named modules' cases in this process, and print what was reported for each."""

import importlib
import json
import re
import sys
import traceback

import wsloop
from tests.races.programs import CASES
from wsloop._races import report

report.is_collected = True
for module in sys.argv[1:]:
    importlib.import_module(f"tests.races.programs.{module}")
results = {}
for name, (function, options) in CASES.items():
    error = None
    try:
        wsloop.run(function(), check=True, **options)
    except Exception:
        error = traceback.format_exc()
    text = "\n".join(report.reports)
    lines = {int(line) for line in re.findall(r"(?:read|write|use) at .*:(\d+) in", text)}
    results[name] = {"lines": sorted(lines), "text": text, "error": error}
    report.reports.clear()
print(json.dumps(results))
