"""The benchmark's machinery. No test here asserts a speed."""

import json
import shutil
import sys
from xml.etree import ElementTree

import pytest

from benchmarks import __main__ as command
from benchmarks import chart, publish, runner, summary, tables, targets
from benchmarks.programs import __main__ as programs
from benchmarks.results import Results
from benchmarks.services import __main__ as services
from benchmarks.workloads import harness

MACHINE = {
    "build": "3.14t",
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
    assert "| ≥ 1.9x | 2.50x met |" in text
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
    assert "| tls | 3.14t | wsloop | `wrong echo` |" in text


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
    results_with(2.5, 1.3).save(tmp_path / "3.14t.json")
    page = tmp_path / "performance.md"
    page.write_text(f"intro\n{publish.BEGIN}stale\n{publish.END}outro\n")
    publish.main(["--results", str(tmp_path), "--docs", str(tmp_path)])
    text = page.read_text()
    assert text.startswith("intro\n") and text.endswith("outro\n")
    assert "stale" not in text and "| Queue ping-pong |  | 2.50x | 2.50x uvloop |" in text
    assert "2.50x met" in (tmp_path / "benchmarks.md").read_text()
    bars = ElementTree.parse(tmp_path / "benchmarks.svg").findall(
        f"{{*}}rect[@fill='{chart.COLOURS['wsloop']}']"
    )
    assert len(bars) == 7 + 1  # The legend has one too.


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


def test_sample_is_its_typical_batch(monkeypatch):
    clock = iter([0, 0.01, 1, 1.1, 2, 2.2])
    monkeypatch.setattr(harness.time, "perf_counter", lambda: next(clock))
    monkeypatch.setattr(harness, "SECONDS", 0.3)
    list(batches := harness.Batches())
    monkeypatch.undo()
    assert batches.rate(5) == {"rate": pytest.approx(50)}


def test_summary_shows_services_losses_and_a_projection_from_the_locks_share():
    results = results_with(scheduling=0.5, network=1.3)
    results.add("service json", "uvloop", {"rate": 100})
    results.add("service json", "service", {"rate": 150, "lock": 0.125})
    results.fail("service json", "mt-asyncio", "crashed")
    for name, seconds in ("a", 0.5), ("b", 1), ("c", 2):
        results.add(f"program {name}", "asyncio", {"seconds": 1, "process": 2})
        results.add(f"program {name}", "wsloop", {"seconds": seconds, "process": seconds + 1})
    text = summary.render(results)
    assert "as JSON | 150 | 1.50x |  |  | it fails | 12% |" in text
    assert "as JSON | 1.50x | 6.0x | 12.0x |" in text
    assert "| `asyncio.run` | 1 | 1 | 0.50x | 1.00x | 2.00x |" in text
    assert "| The whole process | 1 | 1 | 0.67x | 0.96x | 1.33x |" in text
    assert "| call_soon chains | uvloop | 0.50x |" in text
    assert "0.50x **missed**" in text and " met " not in text


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("wrk"), reason="needs wrk")
def test_service_is_measured(tmp_path):
    options = f"--rows aiohttp-json --peers service --rounds 1 --out {tmp_path}"
    assert services.main(options.split()) == 0
    (path,) = tmp_path.glob("*.json")
    metrics = Results.load(path).samples["service aiohttp-json"]["service"]
    assert metrics.keys() == {"rate", "lock", "memory"}


def test_program_whose_output_differs_is_an_error(tmp_path):
    program = tmp_path / "tells.py"
    program.write_text("import sys; print('wsloop' in sys.modules)")
    with pytest.raises(SystemExit, match="tells printed different things"):
        programs.compare(program, 1, Results(MACHINE))
