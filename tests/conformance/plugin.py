"""The pytest plugin: collects the tests once, then forks a shard whenever the parent asks."""

import ctypes
import faulthandler
import fcntl
import gc
import multiprocessing.connection
import multiprocessing.reduction
import os
import socket
import struct
import sys
import threading
import traceback

import pytest

from . import selection
from .swap import Swap

CLONE_NEWNET = 0x40000000


def pytest_addoption(parser):
    parser.addoption("--parent-fd", type=int)


def pytest_configure(config):
    _bring_loopback_up()
    config.pluginmanager.register(Forker(_connection(config.getoption("parent_fd"))))


def _connection(descriptor):
    os.set_inheritable(descriptor, False)
    return multiprocessing.connection.Connection(descriptor)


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


def _collect_after_anyios_threads(collect=gc.collect):
    while threads := [t for t in threading.enumerate() if t.name == "AnyIO worker thread"]:
        threads[0].join()
    return collect()


class Forker:
    def __init__(self, parent):
        self.parent = parent
        self.swap = Swap()  # Before the tests are imported: some name the loop's class at once.
        self.reports = []
        self.broken_modules = []
        self.tripwire = selection.Tripwire()
        sys.addaudithook(self.tripwire)

    def pytest_collectreport(self, report):
        if report.failed:
            self.broken_modules.append(f"{report.nodeid}: {report.longreprtext}")

    def pytest_runtest_logreport(self, report):
        self.reports.append(report)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item):
        with pytest.MonkeyPatch.context() as patch:
            # It races with anyio's own thread, which holds the loop until it has exited. On a
            # busy machine stock asyncio loses that race most of the time.
            if item.name == "test_asyncio_run_does_not_leak_event_loop":
                patch.setattr(gc, "collect", _collect_after_anyios_threads)
            return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session):
        items = {i.nodeid: i for i in session.items if not selection.is_for_another_loop(i)}
        gc.collect()
        gc.freeze()  # Some tests collect a hundred times, and pytest's own heap is large.
        self.parent.send((list(items), self.broken_modules))
        while True:
            factory, options, scratch = self.parent.recv()
            with _connection(multiprocessing.reduction.recv_handle(self.parent)) as pipe:
                pid = os.fork()
                if pid == 0:
                    try:
                        self.become_shard(factory, options, scratch)
                        pipe.send("ready")
                        while True:
                            pipe.send(self.run(items[pipe.recv()]))
                    except BaseException:
                        traceback.print_exc()
                    finally:
                        os._exit(1)
            os.setpgid(pid, pid)
            self.parent.send(pid)

    def become_shard(self, factory, options, scratch):
        self.parent.close()
        with (scratch / "log").open("wb") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        faulthandler.enable(2)
        os.chdir(scratch)  # CPython's tests name their files after the collector's process id.
        os.environ["PYTEST_DEBUG_TEMPROOT"] = str(scratch)
        # Tests pick a free port and bind it later, so shards cannot share their ports.
        if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), "cannot make a network namespace")
        _bring_loopback_up()
        self.swap.use(factory, options)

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
