"""C helpers for the operating system. Each has a .h, a .pxd for Cython and a .pyi for mypy."""
