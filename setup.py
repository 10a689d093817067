"""Compile every module that has a .pxd beside it, one extension each."""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from Cython.Compiler.Options import get_directive_defaults
from setuptools import Extension, setup

if os.name != "posix":
    sys.exit("wsloop needs Linux or another Unix system. On Windows, use WSL or asyncio's loop.")

NATIVE = Path("wsloop/_native")
JOBS = os.cpu_count() or 1
# Some Pythons ask for link-time optimisation, which only slows a one-file build. Without the
# procedure linkage table, each call into the interpreter is a jump shorter.
FLAGS = ["-O2", "-g0", "-fno-lto", "-fno-plt"]
DIRECTIVES = {
    "annotation_typing": False,
    "auto_pickle": False,
    # Plain builtins compile a quarter quicker; embedding keeps their signatures.
    "binding": False,
    "boundscheck": False,
    "cdivision": True,
    "embedsignature": True,
    "embedsignature.format": "clinic",
    "freethreading_compatible": True,
    "infer_types": True,
    "language_level": 3,
}
# Without this, freeing a long chain of handles or tokens overflows the C stack. Cython takes it
# neither as an option nor on a class in a .py file.
get_directive_defaults()["trashcan"] = True


def extension(module: Path) -> Extension:
    return Extension(
        ".".join(module.with_suffix("").parts),
        [str(module)],
        include_dirs=[str(NATIVE)],
        depends=[str(header) for header in sorted(NATIVE.glob("*.h"))],
        define_macros=[("CYTHON_CLINE_IN_TRACEBACK", "0")],
        extra_compile_args=[*FLAGS, *os.environ.get("WSLOOP_CFLAGS", "").split()],
    )


if __name__ == "__main__":
    modules = [pxd.with_suffix(".py") for pxd in sorted(Path("wsloop").rglob("*.pxd"))]
    setup(
        ext_modules=cythonize(
            [extension(module) for module in modules if module.exists()],
            build_dir="build/cython",
            compiler_directives=DIRECTIVES,
        ),
        options={"build_ext": {"parallel": JOBS}},
    )
