"""What the process holds, and whether that is growing. Linux only: it reads /proc."""

import gc
import os
import sys
import threading
from pathlib import Path

from wsloop._guard import cycles, sites
from wsloop._isolation import bytecode

# How far each gauge's floor may rise: caches and free lists take a while to fill.
SLACK = {"descriptors": 0, "threads": 0, "blocks": 300, "resident_mb": 8}


class Failure(Exception):
    pass


def require(condition, complaint):
    if not condition:
        raise Failure(complaint)


def _status(name):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))


def resident_mb():
    return round(_status("VmRSS") / 1024, 1)


def peak_mb():
    return round(_status("VmHWM") / 1024, 1)


def forget_bytecode():
    """These have an entry for each function at most, but timing decides when it is made."""
    bytecode._routines.clear()
    sites.forget()


class History:
    """Readings over time, in arrays made up front so that keeping them costs no block."""

    def __init__(self, readings):
        # These loads have no lock cycles. A look for one fills bounded caches on a worker's heap,
        # at any time, and blocks that another thread frees there still count as allocated.
        cycles.find_cycle = lambda *_: None
        self._taken = 0
        self._series = {name: memoryview(bytearray(8 * readings)).cast("d") for name in SLACK}

    def read(self):
        forget_bytecode()
        gc.collect()
        # The interpreter's caches of attribute lookups hold on to thousands of names.
        (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
        self._series["blocks"][self._taken] = sys.getallocatedblocks()
        self._series["descriptors"][self._taken] = len(os.listdir("/proc/self/fd"))
        self._series["threads"][self._taken] = _status("Threads")
        self._series["resident_mb"][self._taken] = resident_mb()
        self._taken += 1

    def require_flat(self, **slack):
        """Compare the floor of the last quarter with that of the second; the first warms up."""
        quarter = self._taken // 4
        floors = {
            name: [min(series[quarter : 2 * quarter]), min(series[3 * quarter : self._taken])]
            for name, series in self._series.items()
        }
        limits = SLACK | slack
        # A leak is steady, and a cache that fills at its first use makes one step. So blocks are
        # judged by the lesser of their two rises, against half of the slack.
        before, after = floors["blocks"]
        between = min(self._series["blocks"][2 * quarter : 3 * quarter])
        limits["blocks"] += abs((after - between) - (between - before))
        leaks = [
            f"{name} grew from {early:g} to {late:g}"
            for name, (early, late) in floors.items()
            if late - early > limits[name]
        ]
        require(not leaks, "leak: " + "; ".join(leaks))
        return {name: f"{early:g} -> {late:g}" for name, (early, late) in floors.items()}


_hoard = []


def leak_a_little():
    """Of everything, to show that each gauge notices."""
    _hoard.append([b"x" * (2 << 20), [[] for _ in range(100)], os.open(os.devnull, os.O_RDONLY)])
    threading.Thread(target=threading.Event().wait, daemon=True).start()
