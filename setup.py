"""Compile every module that has a .pxd beside it, one extension each."""

import os
import platform
import sys
from pathlib import Path

from Cython.Build import cythonize
from Cython.Compiler.Options import get_directive_defaults
from setuptools import Extension, setup

NEWEST_PYTHON = (3, 15)

# Not in requires-python, where a limit would make installers fall back on an older wsloop.
if (
    sys.implementation.name != "cpython"
    or sys.version_info[:2] > NEWEST_PYTHON
    or sys.maxsize < 2**32
):
    sys.exit(
        f"wsloop cannot be installed on {platform.python_implementation()} "
        f"{sys.version_info[0]}.{sys.version_info[1]} ({sys.maxsize.bit_length() + 1}-bit). It "
        "reads the interpreter's internals, and knows those of 64-bit CPython 3.11 to "
        f"3.{NEWEST_PYTHON[1]}. Use one of those, or a newer wsloop"
    )

HEADERS = [Path("wsloop/_native"), Path("wsloop/_cpython")]
JOBS = os.cpu_count() or 1
if sys.platform == "win32":
    FLAGS = ["/std:c11"]
else:
    # Some Pythons ask for link-time optimisation, which only slows a one-file build.
    FLAGS = ["-O2", "-g0", "-fno-lto"]
    if sys.platform == "linux":
        FLAGS.append("-fno-plt")  # Each call into the interpreter is a jump shorter.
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
        include_dirs=[str(folder) for folder in HEADERS],
        depends=[str(header) for folder in HEADERS for header in sorted(folder.glob("*.h"))],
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
