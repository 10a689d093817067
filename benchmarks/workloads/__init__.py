"""The measured programs, a module for each suite. Only `benchmarks.child` imports them."""
