"""Programs that meet a fault. One runs alone as `python -m tests.faults.programs MODE NAME`."""
