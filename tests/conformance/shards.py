"""Spreads a suite over forks of one pytest process, and replaces those that hang or crash."""

import collections
import concurrent.futures
import contextlib
import multiprocessing
import multiprocessing.reduction
import os
import pathlib
import queue
import signal
import subprocess
import sys
import tempfile
import threading

from .suites import ROOT

# outcome: "passed", "failed", "skipped", "left out", or "no loop" (passed without making a loop).
Result = collections.namedtuple("Result", "outcome detail")

_STARTUP_SECONDS = 180


class Lost(Exception):
    pass


class Collector:
    """A pytest process that has imported the tests, and can reach no network."""

    def __init__(self, suite):
        self.scratch = tempfile.TemporaryDirectory(prefix="suite", ignore_cleanup_errors=True)
        self.forking = threading.Lock()
        scratch = pathlib.Path(self.scratch.name)
        # With both families listed, looking up localhost never falls through to DNS.
        (scratch / "hosts").write_text("127.0.0.1 localhost\n::1 localhost\n")
        self.pipe, theirs = multiprocessing.Pipe()
        command = [
            *("unshare", "--net", "--mount", *(["--map-root-user"] if os.geteuid() else [])),
            *("sh", "-c", 'mount --bind "$0" /etc/hosts && exec "$@"', scratch / "hosts"),
            *(sys.executable, "-m", "pytest", "-p", "conformance.plugin", "-p", "no:cacheprovider"),
            *("--rootdir=.", "--tb=short", "--capture=no", f"--parent-fd={theirs.fileno()}"),
            *suite.pytest_arguments,
        ]
        # anyio's package is called `tests` too, so ours is imported from one level down.
        path = [suite.directory, ROOT, ROOT / "tests", *os.getenv("PYTHONPATH", "").split(":")]
        environment = {
            **os.environ,
            "PYTHONPATH": ":".join(str(entry) for entry in path if entry),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        }
        with theirs, (scratch / "log").open("wb") as log:
            self.process = subprocess.Popen(
                command,
                cwd=suite.directory,
                env=environment,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )
        try:
            self.names, broken = _receive(self.pipe, _STARTUP_SECONDS, self.process.pid, scratch)
            if broken:
                raise Lost("some tests cannot be imported:\n" + "\n".join(broken))
        except BaseException:
            self.close()
            raise

    def run(self, names, factory, options, *, jobs, timeout):
        """Return a Result for each of the tests, by name."""
        results = {}
        waiting = queue.SimpleQueue()
        for name in names:
            waiting.put(name)
        stopping = threading.Event()

        def serve(shard):
            while not stopping.is_set():
                name = waiting.get_nowait()
                try:
                    results[name] = shard.run(name, timeout)
                except (Lost, ConnectionError) as lost:
                    results[name] = Result("failed", str(lost))
                    return

        def keep_serving():
            with contextlib.suppress(queue.Empty):
                while not (waiting.empty() or stopping.is_set()):
                    with contextlib.closing(Shard(self, factory, options)) as shard:
                        shard.wait_until_ready()
                        serve(shard)

        with concurrent.futures.ThreadPoolExecutor(jobs) as threads:
            try:
                for job in [threads.submit(keep_serving) for _ in range(min(jobs, len(names)))]:
                    job.result()
            finally:
                stopping.set()
        return results

    def close(self):
        self.process.kill()
        self.process.wait()
        self.pipe.close()
        self.scratch.cleanup()


class Shard:
    """A fork of the collector, with a loopback interface of its own. It runs one test at a time."""

    def __init__(self, collector, factory, options):
        self.scratch = pathlib.Path(tempfile.mkdtemp(prefix="", dir=collector.scratch.name))
        self.pipe, theirs = multiprocessing.Pipe()
        with theirs, collector.forking:
            collector.pipe.send((factory, options, self.scratch))
            multiprocessing.reduction.send_handle(collector.pipe, theirs.fileno(), None)
            self.pid = collector.pipe.recv()

    def wait_until_ready(self):
        _receive(self.pipe, _STARTUP_SECONDS, self.pid, self.scratch)

    def run(self, name, seconds):
        self.pipe.send(name)
        return Result(*_receive(self.pipe, seconds, self.pid, self.scratch))

    def close(self):
        # The collector never reaps its forks, so this number cannot have passed to another process.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.pipe.close()


def _receive(pipe, seconds, pid, scratch):
    try:
        if pipe.poll(seconds):
            return pipe.recv()
        fate = f"hung for {seconds} s"
        os.kill(pid, signal.SIGABRT)  # faulthandler prints every thread's stack.
        pipe.poll(5)
    except (EOFError, ConnectionError):
        fate = "crashed"
    lines = (scratch / "log").read_text(errors="replace").splitlines()
    noise = ("/_pytest/", "/pluggy/", "Binary file", "Extension modules:")
    lines = [line for line in lines if not any(word in line for word in noise)]
    raise Lost("\n".join([fate, *lines[-60:]]))
