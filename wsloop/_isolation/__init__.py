"""Isolation: proving that tasks share nothing, and running their steps side by side."""
