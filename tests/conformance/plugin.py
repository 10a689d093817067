"""The pytest plugin inside each shard: runs the tests that the parent names, one at a time."""

import fcntl
import functools
import multiprocessing.connection
import os
import pkgutil
import socket
import struct
import sys

import pytest

from . import selection
from .swap import Swap


def pytest_addoption(parser):
    parser.addoption("--parent-fd", type=int)


def pytest_configure(config):
    descriptor = config.getoption("parent_fd")
    os.set_inheritable(descriptor, False)
    _bring_loopback_up()
    config.pluginmanager.register(Shard(multiprocessing.connection.Connection(descriptor)))


def _bring_loopback_up():
    """Also give it second addresses: AI_ADDRCONFIG does not count 127.0.0.1 and ::1."""
    set_flags, set_address, up = 0x8914, 0x8916, 1
    with socket.socket() as v4, socket.socket(socket.AF_INET6) as v6:
        fcntl.ioctl(v4, set_flags, struct.pack("16sH22x", b"lo", up))
        address = socket.inet_pton(v4.family, "127.0.0.2")
        fcntl.ioctl(v4, set_address, struct.pack("16sH2x4s16x", b"lo:1", v4.family, address))
        address = socket.inet_pton(v6.family, "fd00::1")
        fcntl.ioctl(
            v6, set_address, struct.pack("16sIi", address, 128, socket.if_nametoindex("lo"))
        )


class Shard:
    def __init__(self, parent):
        self.parent = parent
        factory, options = parent.recv()
        self.swap = Swap(functools.partial(pkgutil.resolve_name(factory), **options))
        self.reports = []
        self.broken_modules = []
        self.tripwire = selection.Tripwire()
        sys.addaudithook(self.tripwire)

    def pytest_collectreport(self, report):
        if report.failed:
            self.broken_modules.append(f"{report.nodeid}: {report.longreprtext}")

    def pytest_runtest_logreport(self, report):
        self.reports.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session):
        items = {i.nodeid: i for i in session.items if not selection.is_for_another_loop(i)}
        self.parent.send((list(items), self.broken_modules))
        for name in iter(self.parent.recv, None):
            self.parent.send(self.run(items[name]))
        return True

    def run(self, item):
        if selection.names_an_outside_host(item):
            return "left out", ""
        self.reports.clear()
        self.tripwire.hosts.clear()
        loops_before = self.swap.loops_made
        item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
        if self.tripwire.hosts:
            return "left out", f"stopped before it reached for {self.tripwire.hosts}"
        failures = [report.longreprtext for report in self.reports if report.failed]
        if failures:
            return "failed", "\n".join(failures)
        if skips := [report.longreprtext for report in self.reports if report.skipped]:
            return "skipped", "\n".join(skips)
        return ("passed" if self.swap.loops_made > loops_before else "no loop"), ""
