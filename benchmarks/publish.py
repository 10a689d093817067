"""Writes the tables of docs/performance.md, and the README's chart, from saved results."""

import argparse
from pathlib import Path

from . import chart, tables
from .results import DIRECTORY, Results
from .runner import ROOT

BEGIN = "<!-- begin: written by `python -m benchmarks.publish` -->\n"
END = "<!-- end -->\n"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.publish", description=__doc__)
    parser.add_argument("--results", type=Path, default=DIRECTORY, help="folder of JSON files")
    parser.add_argument("--docs", type=Path, default=ROOT / "docs", help="folder to write to")
    parser.add_argument("--chart", default="3.14", help="the build to chart (default: 3.14)")
    options = parser.parse_args(arguments)

    runs = sorted(map(Results.load, options.results.glob("*.json")), key=lambda run: run.build)
    svg = next((chart.render(run) for run in runs if run.build == options.chart), None)
    if svg is None:
        parser.error(
            f"{options.results} has no scheduling or network figures for Python {options.chart}; "
            "run `python -m benchmarks` on it, or name another build with --chart"
        )
    page = options.docs / "performance.md"
    before, begin, rest = page.read_text().partition(BEGIN)
    _, end, after = rest.partition(END)
    if not (begin and end):
        parser.error(f"{page} must hold the lines {BEGIN!r} and {END!r}")
    page.write_text(f"{before}{BEGIN}\n{tables.render(runs)}\n{END}{after}")
    (options.docs / "benchmarks.svg").write_text(svg)
    print(f"wrote {page} and benchmarks.svg from Python {', '.join(run.build for run in runs)}")


if __name__ == "__main__":
    main()
