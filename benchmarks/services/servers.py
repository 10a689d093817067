"""Starts a service on one of the peers, on loopback, and reads its gauges."""

import contextlib
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..runner import ROOT
from ..workloads.harness import HOST


@dataclass
class Server:
    port: int
    processes: list[subprocess.Popen[str]]

    def lock_seconds(self) -> float:
        """NaN for a loop that has no such lock."""
        process = self.processes[0]
        assert process.stdin and process.stdout
        print(file=process.stdin, flush=True)
        return float(process.stdout.readline())

    def megabytes(self) -> float:
        """Proportional set size, which counts once what the processes share."""
        files = (Path(f"/proc/{process.pid}/smaps_rollup") for process in self.processes)
        lines = (line for file in files for line in file.read_text().splitlines())
        return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1024


def _listener(port: int) -> socket.socket:
    # asyncio sets TCP_NODELAY only on sockets that name their protocol.
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    listener.bind((HOST, port))
    listener.listen(128)
    return listener


@contextlib.contextmanager
def started(service: str, peer: str, workers: int) -> Iterator[Server]:
    """Peers with several loops get a socket for each, and the kernel spreads the connections."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("WSLOOP_")}
    with contextlib.ExitStack() as stack:
        listeners = [_listener(0)]
        server = Server(listeners[0].getsockname()[1], [])
        if peer.startswith("uvloop-"):
            listeners += [_listener(server.port) for _ in range(workers - 1)]
        descriptors = [listener.fileno() for listener in listeners]
        groups = [[fd] for fd in descriptors] if peer == "uvloop-processes" else [descriptors]
        for group in groups:
            arguments = [service, peer, workers, *group]
            process = subprocess.Popen(
                [sys.executable, "-m", f"{__package__}.serve", *map(str, arguments)],
                cwd=ROOT,
                env={**environment, "BENCH_LOOPS": str(len(listeners))},
                pass_fds=group,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            server.processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        for listener in listeners:
            listener.close()
        yield server
