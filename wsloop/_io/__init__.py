"""Descriptors: pollers, the table of readers and writers, and transports."""
