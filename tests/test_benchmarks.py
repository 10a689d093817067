"""The benchmark's machinery. No test here asserts a speed."""

import json
import sys
from xml.etree import ElementTree

import pytest

from benchmarks import __main__ as command
from benchmarks import chart, publish, runner, tables, targets
from benchmarks.results import Results

MACHINE = {
    "build": "3.14",
    "python": "3.14.0",
    "free_threaded": False,
    "system": "Linux",
    "processor": "any",
    "cores": 2,
    "packages": {"uvloop": "1.0"},
}


def results_with(scheduling, network):
    results = Results(MACHINE)
    for names, ratio in ((targets.SCHEDULING, scheduling), (targets.NETWORK, network)):
        for name in names:
            for rate in (900, 1000, 1100):
                results.add(name, "uvloop", {"rate": rate})
                results.add(name, "wsloop", {"rate": rate * ratio})
    return results


def test_table_shows_spread_ratio_and_verdict():
    text = tables.render([results_with(scheduling=2.5, network=1.2)])
    assert "| ≥ 2x | 2.50x met |" in text
    assert "| ≥ 1.25x | 1.20x **missed** |" in text
    assert "| 1,000 ±10% |" in text
    assert "| 2,500 ±10% (**2.50x**) |" in text


def test_ratio_is_taken_round_by_round():
    results = Results(MACHINE)
    for theirs, ours in ((100, 200), (50, 100), (100, 100)):
        results.add("tls", "uvloop", {"rate": theirs})
        results.add("tls", "wsloop", {"rate": ours})
    assert results.advantage("tls", "wsloop", "uvloop") == 2


def test_failed_round_removes_the_figure_and_fails_the_target():
    results = results_with(scheduling=2.5, network=1.3)
    results.fail("tls", "wsloop", "wrong echo")
    text = tables.render([results])
    assert "| ≥ 1.25x | **failed** |" in text
    assert "| tls | 3.14 | wsloop | `wrong echo` |" in text


def test_partial_run_replaces_whole_workloads_only():
    results = Results(MACHINE)
    results.add("tls", "wsloop", {"rate": 5})
    results.keep_others_from(results_with(2, 2))
    assert results.samples["tls"] == {"wsloop": {"rate": [5]}}
    assert results.advantage("queue", "wsloop", "uvloop") == 2


def test_each_round_starts_with_another_contender():
    order = [contender for _, contender in runner.interleave({"tls": "abc"}, rounds=3)]
    assert "".join(order) == "abcbcacab"


def test_hanging_process_is_ended_and_reported():
    with pytest.raises(runner.MeasurementFailed, match=r"no result after 0\.1 s"):
        runner.run_child([sys.executable, "-c", "import signal; signal.pause()"], {}, timeout=0.1)


def test_wrong_result_is_reported():
    program = "from benchmarks.workloads.harness import check; check(1, 2)"
    with pytest.raises(runner.MeasurementFailed, match="expected 2, got 1"):
        runner.run_child([sys.executable, "-c", program], {}, timeout=30)


def test_publish_rewrites_only_the_marked_part(tmp_path):
    results_with(2.5, 1.3).save(tmp_path / "3.14.json")
    page = tmp_path / "performance.md"
    page.write_text(f"intro\n{publish.BEGIN}stale\n{publish.END}outro\n")
    publish.main(["--results", str(tmp_path), "--docs", str(tmp_path)])
    text = page.read_text()
    assert text.startswith("intro\n") and text.endswith("outro\n")
    assert "stale" not in text and "2.50x met" in text
    bars = ElementTree.parse(tmp_path / "benchmarks.svg").findall(
        f"{{*}}rect[@fill='{chart.COLOURS['wsloop']}']"
    )
    assert len(bars) == 11 + 1  # The legend has one too.


def test_unknown_name_lists_the_known_ones(capsys):
    with pytest.raises(SystemExit):
        command.main(["--suites", "netwrok"])
    assert "'netwrok' is not one of scheduling, network" in capsys.readouterr().err


@pytest.mark.slow
def test_command_measures_what_was_chosen(tmp_path):
    arguments = ["--workloads", "Queue, udp", "--loops", "asyncio", "--rounds", "2"]
    assert command.main([*arguments, "--seconds", "0.01", "--out", str(tmp_path)]) == 0
    (path,) = tmp_path.glob("*.json")
    samples = json.loads(path.read_text())["samples"]
    assert {name: len(samples[name]["asyncio"]["rate"]) for name in samples} == {
        "queue": 2,
        "udp": 2,
    }
