"""`pytest --wsloop-check`: run a suite's loops on wsloop, and fail the tests that race."""

from __future__ import annotations

import os
from collections.abc import Generator
from typing import Any

import pytest

from wsloop._running import use_for_every_loop

__all__: list[str] = []


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--wsloop-check",
        action="store_true",
        help="fail the tests that would race in wsloop's parallel mode (WSLOOP_SERVICE=1 or "
        "WSLOOP_PARALLEL chooses it)",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Before a conftest.py can import uvloop, or make a loop."""
    if early_config.known_args_namespace.wsloop_check:
        early_config.pluginmanager.register(_Checker())


class _Checker:
    def __init__(self) -> None:
        from wsloop._races import report

        self._report = report
        self._charged = 0
        report.is_collected = True
        os.environ["WSLOOP_CHECK"] = "1"
        use_for_every_loop()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        outcome = yield
        races = self._report.reports[self._charged :]
        self._charged += len(races)
        if races and outcome.failed:
            outcome.sections.append(("wsloop's race finder", "\n".join(races)))
        elif races:
            outcome.outcome, outcome.longrepr = "failed", "\n".join(races)
            vars(outcome).pop("wasxfail", None)
        return outcome

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._report.reports and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for race in self._report.reports[self._charged :]:
            terminalreporter.write_line(race)
        if self._report.has_checked():
            terminalreporter.write_line(self._report.summary())
        elif not terminalreporter.config.pluginmanager.has_plugin("dsession"):  # xdist's workers.
            terminalreporter.write_line("wsloop: no test made a loop, so nothing was checked")
