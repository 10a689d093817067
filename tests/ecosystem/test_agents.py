"""Monitoring agents report the same on wsloop as on asyncio. They need the `tools` extras."""

import http.server
import json
import os
import socket
import threading
from pathlib import Path

import pytest

from tests import programs

PROGRAM = Path(__file__).with_name("programs") / "watched.py"
USERS = "ann", "bob", "cat", "dan"
PACKAGES = {
    "Sentry": "sentry_sdk",
    "OpenTelemetry": "opentelemetry",
    "Logfire": "logfire",
    "Datadog": "ddtrace",
}
TURNED_OFF = """
    DD_CODE_ORIGIN_FOR_SPANS_ENABLED DD_CRASHTRACKING_ENABLED DD_FEATURE_FLAGS_ENABLED
    DD_INSTRUMENTATION_TELEMETRY_ENABLED DD_REMOTE_CONFIGURATION_ENABLED
    DD_SYMBOL_DATABASE_UPLOAD_ENABLED DD_TRACE_STATS_COMPUTATION_ENABLED
"""


class Sink(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"{}")

    do_POST = do_PUT = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def nothing_leaves(monkeypatch):
    """ddtrace always has somewhere to send to, so that is here."""
    for name in list(os.environ):
        if name.startswith(("DD_", "LOGFIRE_", "OTEL_", "SENTRY_")):
            monkeypatch.delenv(name)
    for name in TURNED_OFF.split():
        monkeypatch.setenv(name, "false")
    with (
        http.server.HTTPServer(("127.0.0.1", 0), Sink) as sink,
        socket.socket(type=socket.SOCK_DGRAM) as statistics,
    ):
        statistics.bind(("127.0.0.1", 0))
        monkeypatch.setenv("DD_TRACE_AGENT_URL", f"http://127.0.0.1:{sink.server_port}")
        monkeypatch.setenv("DD_DOGSTATSD_URL", f"udp://127.0.0.1:{statistics.getsockname()[1]}")
        serving = threading.Thread(target=sink.serve_forever, args=(0.01,))
        serving.start()
        yield
        sink.shutdown()
        serving.join()


@pytest.mark.slow
@pytest.mark.parametrize("when", ["early", "late"])
@pytest.mark.parametrize("agent", PACKAGES)
def test_the_same_events_with_the_same_parents(agent, when, tmp_path, monkeypatch):
    programs.require(PACKAGES[agent])
    if when == "late":  # With gevent installed, ddtrace would import asyncio a second time.
        monkeypatch.setenv("DD_UNLOAD_MODULES_FROM_SITECUSTOMIZE", "false")
    seen = {}
    for mode in "asyncio", "default", *(["whole-app", "service"] if when == "early" else []):
        result = programs.run(PROGRAM, agent, mode, when, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        seen[mode] = json.loads(result.stdout)
        assert seen[mode] == seen["asyncio"], mode
    owners = {name: owner for name, owner, *_ in seen["default"]}
    for user in USERS:
        assert owners[f"executor of {user}"] == owners[f"task of {user}"] == user
        if agent == "Logfire":
            assert any(name.startswith(f"task named {user}") for name in owners)
