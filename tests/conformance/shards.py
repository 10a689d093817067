"""Spreads a suite over pytest processes, and replaces those that hang or crash."""

import collections
import concurrent.futures
import contextlib
import multiprocessing
import os
import pathlib
import signal
import subprocess
import sys
import tempfile

from .suites import ROOT

# outcome: "passed", "failed", "skipped", "left out", or "no loop" (passed without making a loop).
Result = collections.namedtuple("Result", "outcome detail")

_STARTUP_SECONDS = 180


class ShardLost(Exception):
    pass


class Shard:
    """One pytest process, in a network namespace that holds nothing but loopback."""

    def __init__(self, suite, factory, options):
        self.scratch = tempfile.TemporaryDirectory(prefix="shard", ignore_cleanup_errors=True)
        scratch = pathlib.Path(self.scratch.name)
        self.log = scratch / "log"
        # With both families listed, looking up localhost never falls through to DNS.
        (scratch / "hosts").write_text("127.0.0.1 localhost\n::1 localhost\n")
        self.pipe, theirs = multiprocessing.Pipe()
        command = [
            *("unshare", "--net", "--mount", *(["--map-root-user"] if os.geteuid() else [])),
            *("sh", "-c", 'mount --bind "$0" /etc/hosts && exec "$@"', scratch / "hosts"),
            *(sys.executable, "-m", "pytest", "-p", "conformance.plugin", "-p", "no:cacheprovider"),
            *("--rootdir=.", "--tb=short", f"--basetemp={scratch}/t"),
            f"--parent-fd={theirs.fileno()}",
            *suite.pytest_arguments,
        ]
        # anyio's package is called `tests` too, so ours is imported from one level down.
        path = [suite.directory, ROOT, ROOT / "tests", *os.getenv("PYTHONPATH", "").split(":")]
        environment = {
            **os.environ,
            "PYTHONPATH": ":".join(str(entry) for entry in path if entry),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        }
        self.pipe.send((factory, options))
        with theirs, self.log.open("wb") as log:
            self.process = subprocess.Popen(
                command,
                cwd=suite.directory,
                env=environment,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def receive(self, seconds):
        try:
            if self.pipe.poll(seconds):
                return self.pipe.recv()
            fate = f"hung for {seconds} s"
            self.process.send_signal(signal.SIGABRT)  # faulthandler prints every thread's stack.
        except (EOFError, ConnectionError):
            fate = "crashed"
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(5)
        output = self.log.read_text(errors="replace")[-6000:]
        raise ShardLost(f"{fate} (exit status {self.process.returncode})\n{output}")

    def close(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.pipe.close()
        self.scratch.cleanup()


def run(suite, factory, options, wanted, *, jobs, timeout):
    """Return a Result, by name, for each test that `wanted(name)` accepts."""
    results = {}
    claims = {}  # dict.setdefault is atomic: the first shard to name a test runs it.
    stopping = False

    def serve(shard):
        names, broken_modules = shard.receive(_STARTUP_SECONDS)
        if broken_modules:
            raise ShardLost("some tests cannot be imported:\n" + "\n".join(broken_modules))
        for name in filter(wanted, names):
            if not stopping and claims.setdefault(name, shard) is shard:
                try:
                    shard.pipe.send(name)
                    results[name] = Result(*shard.receive(timeout))
                except (ShardLost, ConnectionError) as lost:
                    results[name] = Result("failed", str(lost))
                    return False
        return True

    def keep_serving():
        finished = False
        while not finished:
            with contextlib.closing(Shard(suite, factory, options)) as shard:
                finished = serve(shard)

    with concurrent.futures.ThreadPoolExecutor(jobs) as threads:
        try:
            for job in [threads.submit(keep_serving) for _ in range(jobs)]:
                job.result()
        finally:
            stopping = True
    return dict(sorted(results.items()))
