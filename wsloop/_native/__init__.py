"""C helpers for the compiled modules. Each has a .h, a .pxd for Cython and a .pyi for mypy."""
