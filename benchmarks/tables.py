"""Results as Markdown."""

from collections.abc import Iterable, Sequence

from .catalog import (
    METRICS,
    PROGRAM,
    SERVICE,
    SERVICE_PEERS,
    SERVICE_ROWS,
    SUITES,
    Suite,
    package_of,
)
from .results import NotMeasured, Results, format_number
from .targets import TARGETS, Target


def render(runs: Sequence[Results]) -> str:
    sections = [section("Machine", machines(runs)), section("Targets", targets(runs))]
    sections += [section("Services", _services(runs)), section("Programs", _programs(runs))]
    sections += [section(suite.title, _suite(suite, runs)) for suite in SUITES]
    sections += [section("Failures", _failures(runs))]
    return "\n".join(filter(None, sections))


def section(title: str, body: str) -> str:
    return body and f"### {title}\n\n{body}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    body = list(rows)
    lines = [header, ["---"] * len(header), *body] if body else []
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def machines(runs: Sequence[Results]) -> str:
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

    return table(["Python", "hardware", "packages", "rounds"], map(row, runs))


def targets(runs: Sequence[Results], only_misses: bool = False) -> str:
    rows = []
    for target in TARGETS:
        cells = [_verdict(target, results) for results in runs]
        if any("**" in cell if only_misses else cell for cell in cells):
            bound = f"{'≤' if target.at_most else '≥'} {target.bound:g}{target.unit}"
            rows.append([target.title, bound, *cells])
    return table(["figure", "target", *(results.build for results in runs)], rows)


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
        + [
            _cell(results, workload.name, contender, workload.contenders[0], metric)
            for contender in contenders
        ]
        for workload in suite.workloads
        for results in runs
        for metric in METRICS
        if any(metric in metrics for metrics in results.samples.get(workload.name, {}).values())
    ]
    return table(["workload", "Python", "unit", *contenders], rows)


def _services(runs: Sequence[Results]) -> str:
    used = {peer for r in runs for name in r.names(SERVICE) for peer in r.samples[name]}
    used |= {peer for r in runs for name in r.names(SERVICE) for peer in r.failures.get(name, ())}
    peers = [peer for peer in SERVICE_PEERS if peer in used]
    rows = (
        [row.title, results.build, METRICS[metric].unit]
        + [_cell(results, SERVICE + name, peer, peers[0], metric) for peer in peers]
        for metric in METRICS
        for name, row in SERVICE_ROWS.items()
        for results in runs
        if any(metric in metrics for metrics in results.samples.get(SERVICE + name, {}).values())
    )
    return table(["row", "Python", "unit", *(SERVICE_PEERS[peer] for peer in peers)], rows)


SPANS = {"seconds": "`asyncio.run`", "process": "The whole process"}


def _programs(runs: Sequence[Results]) -> str:
    rows = (
        [name.removeprefix(PROGRAM), results.build]
        + [f"{results.median(name, loop, 'seconds'):.2f} s" for loop in ("asyncio", "wsloop")]
        + [f"{results.advantage(name, 'wsloop', 'asyncio', metric):.2f}x" for metric in SPANS]
        for results in runs
        for name in results.names(PROGRAM)
    )
    return table(["program", "Python", "asyncio", "wsloop", "speed-up", "with start-up"], rows)


def _cell(results: Results, name: str, contender: str, base: str, metric: str) -> str:
    if results.failure(name, contender):
        return "failed"
    try:
        value = results.median(name, contender, metric)
    except NotMeasured:
        return ""
    if metric == "lock":
        return f"{value:.1%}"
    cell = f"{format_number(value)} ±{results.spread(name, contender, metric):.0%}"
    # Idle CPU is all but zero, so its ratio would be noise.
    if contender != base and base in results.samples[name] and metric != "cpu":
        ratio = f"{results.ratio(name, contender, base, metric):.2f}x"
        cell += (
            f" (**{ratio}**)" if package_of(contender) in ("wsloop", "service") else f" ({ratio})"
        )
    return cell


def _failures(runs: Sequence[Results]) -> str:
    rows = (
        [name, results.build, contender, "`{}`".format(reason.replace("|", "\\|")[:120])]
        for results in runs
        for name, failures in results.failures.items()
        for contender, reason in failures.items()
    )
    return table(["workload", "Python", "contender", "reason"], rows)
