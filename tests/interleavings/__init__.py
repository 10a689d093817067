"""Forced interleavings of the real concurrent code: `python -m tests.interleavings --help`."""
