"""Runs CPython's and anyio's own tests on another event loop: `python -m tests.conformance`."""
