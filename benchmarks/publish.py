"""From saved results, write the figures of docs/performance.md, its chart and the full tables."""

import argparse
from pathlib import Path

from . import chart, summary, tables
from .results import DIRECTORY, Results
from .runner import ROOT

BEGIN = "<!-- begin: written by `python -m benchmarks.publish` -->\n"
END = "<!-- end -->\n"
FULL_TABLES = """# Every figure

`python -m benchmarks.publish` writes this page; [performance](performance.md) has the method.
A cell is the median of the rounds ± their median distance from it. In brackets is the median of
each round's ratio to the first column.

"""


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.publish", description=__doc__)
    parser.add_argument("--results", type=Path, default=DIRECTORY, help="folder of JSON files")
    parser.add_argument("--docs", type=Path, default=ROOT / "docs", help="folder to write to")
    parser.add_argument("--chart", default="3.14t", help="the build to show (default: 3.14t)")
    options = parser.parse_args(arguments)

    runs = sorted(map(Results.load, options.results.glob("*.json")), key=lambda run: run.build)
    shown = next((run for run in runs if run.build == options.chart), None)
    svg = shown and chart.render(shown)
    if not (shown and svg):
        parser.error(
            f"{options.results} has no figures beside uvloop's for Python {options.chart}; "
            "run `python -m benchmarks` on it, or name another build with --chart"
        )
    page = options.docs / "performance.md"
    before, begin, rest = page.read_text().partition(BEGIN)
    _, end, after = rest.partition(END)
    if not (begin and end):
        parser.error(f"{page} must hold the lines {BEGIN!r} and {END!r}")
    page.write_text(f"{before}{BEGIN}\n{summary.render(shown)}\n{END}{after}")
    (options.docs / "benchmarks.md").write_text(FULL_TABLES + tables.render(runs))
    (options.docs / "benchmarks.svg").write_text(svg)
    builds = ", ".join(run.build for run in runs)
    print(f"wrote {page}, benchmarks.md and benchmarks.svg from Python {builds}")


if __name__ == "__main__":
    main()
