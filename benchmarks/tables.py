"""Results as Markdown."""

from collections.abc import Iterable, Sequence

from .catalog import METRICS, SUITES, Suite, Workload, package_of
from .results import NotMeasured, Results, format_number
from .targets import PROJECTED, TARGETS, Target, projected_speedup, serial_share


def render(runs: Sequence[Results]) -> str:
    sections = [_section("Machine", _machines(runs)), _section("Targets", _targets(runs))]
    sections += [_section(suite.title, _suite(suite, runs)) for suite in SUITES]
    sections += [_section("Projection", _projection(runs)), _section("Failures", _failures(runs))]
    return "\n".join(filter(None, sections))


def _section(title: str, body: str) -> str:
    return body and f"### {title}\n\n{body}"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    body = list(rows)
    lines = [header, ["---"] * len(header), *body] if body else []
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _machines(runs: Sequence[Results]) -> str:
    def row(results: Results) -> list[str]:
        machine = results.machine
        packages = machine["packages"].items()
        rounds = {
            len(values)
            for contenders in results.samples.values()
            for metrics in contenders.values()
            for values in metrics.values()
        }
        return [
            machine["python"] + ("t" if machine["free_threaded"] else ""),
            f"{machine['processor']}, {machine['cores']} cores, {machine['system']}",
            ", ".join(f"{name} {version}" for name, version in packages if version),
            " or ".join(map(str, sorted(rounds))),
        ]

    return _table(["Python", "hardware", "packages", "rounds"], map(row, runs))


def _targets(runs: Sequence[Results]) -> str:
    rows = []
    for target in TARGETS:
        cells = [_verdict(target, results) for results in runs]
        if any(cells):
            bound = f"{'≤' if target.at_most else '≥'} {target.bound:g}{target.unit}"
            rows.append([target.title, bound, *cells])
    return _table(["figure", "target", *(results.build for results in runs)], rows)


def _verdict(target: Target, results: Results) -> str:
    try:
        value = target.figure(results)
    except NotMeasured as missing:
        failed = results.failures.get(missing.args[0], {})
        return "**failed**" if missing.args[-1] in failed else ""
    # A near miss must not read as the bound itself.
    digits = 3 if round(value, 2) == target.bound else 2
    return f"{value:.{digits}f}{target.unit} " + ("met" if target.is_met(value) else "**missed**")


def _suite(suite: Suite, runs: Sequence[Results]) -> str:
    contenders = list(dict.fromkeys(c for w in suite.workloads for c in w.contenders))
    rows = [
        [workload.title, results.build, METRICS[metric].unit]
        + [_cell(results, workload, contender, metric) for contender in contenders]
        for workload in suite.workloads
        for results in runs
        for metric in METRICS
        if any(metric in metrics for metrics in results.samples.get(workload.name, {}).values())
    ]
    return _table(["workload", "Python", "unit", *contenders], rows)


def _cell(results: Results, workload: Workload, contender: str, metric: str) -> str:
    name, base = workload.name, workload.contenders[0]
    if results.failure(name, contender):
        return "failed"
    try:
        value = results.median(name, contender, metric)
    except NotMeasured:
        return ""
    cell = f"{format_number(value)} ±{results.spread(name, contender, metric):.0%}"
    # Idle CPU is all but zero, so its ratio would be noise.
    if contender != base and base in results.samples[name] and metric != "cpu":
        ratio = f"{results.ratio(name, contender, base, metric):.2f}x"
        cell += f" (**{ratio}**)" if package_of(contender) == "wsloop" else f" ({ratio})"
    return cell


def _projection(runs: Sequence[Results]) -> str:
    rows = []
    for results in runs:
        for title, figure in PROJECTED.items():
            try:
                speedup = figure(results)
            except NotMeasured:
                continue
            share = serial_share(speedup)
            projected = [f"{projected_speedup(share, cores):.1f}x" for cores in (8, 32)]
            rows.append([title, results.build, f"{speedup:.2f}x", f"{share:.0%}", *projected])
    header = ["workload", "Python", "2 cores, measured", "serial share"]
    return _table([*header, "8 cores, projected", "32 cores, projected"], rows)


def _failures(runs: Sequence[Results]) -> str:
    rows = (
        [name, results.build, contender, "`{}`".format(reason.replace("|", "\\|")[:120])]
        for results in runs
        for name, failures in results.failures.items()
        for contender, reason in failures.items()
    )
    return _table(["workload", "Python", "contender", "reason"], rows)
