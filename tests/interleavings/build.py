"""Compile wsloop's concurrent modules again, with hooks.h, into a cache under build/."""

import hashlib
import os
import runpy
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[2]
CACHE = ROOT / "build" / "interleavings"
HOOKS = Path(__file__).with_name("hooks.h")
HEADERS = sorted(ROOT.glob("wsloop/**/*.h"))

# A module that is left out runs with no switches, so it must not wait or hold a lock across one.
SCHEDULER = "deque idle injector job lock monitor parker shared thread worker"
MODULES = [
    *(f"_scheduler/{name}" for name in SCHEDULER.split()),
    *("_guard/thread", "_core/inbox", "_io/pollers", "_loop/turns"),
    *("_core/strand", "_modes/loop_strand", "_modes/steps"),
    *("sync/_cancellation_token", "sync/_parking", "sync/_select", "sync/_wait"),
]


def cached(name, suffix, inputs, make):
    """The file that `make(path)` writes, made again only when the inputs' contents change."""
    digest = hashlib.sha256()
    for each in inputs:
        digest.update(each.read_bytes() if isinstance(each, Path) else each.encode())
    result = CACHE / f"{Path(name).name}-{digest.hexdigest()[:16]}{suffix}"
    if not result.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            make(Path(scratch, result.name))
            Path(scratch, result.name).rename(result)
    return result


def compile_with_hooks(module, source, hooks=HOOKS):
    def make(output):
        compiler = shlex.split(os.environ.get("CC", "cc"))
        flags = ["-shared", "-fPIC", "-O0", "-fwrapv", "-DNDEBUG", "-DCYTHON_CLINE_IN_TRACEBACK=0"]
        folders = ["-I", sysconfig.get_path("include"), "-include", hooks]
        folders += sorted({f"-iquote{header.parent}" for header in HEADERS})
        subprocess.run([*compiler, *flags, *folders, source, "-o", output], check=True)

    inputs = [source, hooks, *HEADERS, sys.version]
    return cached(module, ".so", inputs, make)


def translate_mutant(mutant):
    """Apply the mutation to a temporary copy of the source, and translate that to C."""
    path = Path("wsloop", f"{mutant.module}.py")
    text = (ROOT / path).read_text()
    if text.count(mutant.right) != 1:
        raise LookupError(f"{path} should have {mutant.right!r} once; update mutants.py")
    text = text.replace(mutant.right, mutant.wrong)

    def make(output):
        copy = output.parent
        shutil.copytree(ROOT / "wsloop", copy / "wsloop", ignore=shutil.ignore_patterns("*.so"))
        (copy / path).write_text(text)
        directives = runpy.run_path(str(ROOT / "setup.py"))["DIRECTIVES"]
        options = [f"-X{name}={value}" for name, value in directives.items()]
        command = [sys.executable, "-m", "cython", *options, path, "-o", output]
        subprocess.run(command, cwd=copy, check=True)

    inputs = [text, ROOT / "setup.py", *sorted(ROOT.glob("wsloop/**/*.pxd"))]
    return cached(mutant.module, ".c", inputs, make)


def build(mutant=None):
    """Return the hooked extensions by module name. They are the C that `make build` compiled."""
    sources = {name: ROOT / "build" / "cython" / "wsloop" / f"{name}.c" for name in MODULES}
    if mutant is not None:
        sources[mutant.module] = translate_mutant(mutant)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        paths = pool.map(compile_with_hooks, sources, sources.values())
    names = [f"wsloop.{name.replace('/', '.')}" for name in sources]
    return dict(zip(names, paths, strict=True))
