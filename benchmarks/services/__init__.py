"""Ordinary web services, model-written, and a runner that loads them on each kind of loop."""
