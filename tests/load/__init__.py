"""Load and soak runs. `python -m tests.load` runs the full forms; test_load.py, short ones."""
