"""Where the outside tests come from, and how pytest is pointed at them."""

import dataclasses
import importlib.metadata
import pathlib
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile

ROOT = pathlib.Path(__file__).resolve().parents[2]
CACHE = ROOT / ".cache" / "conformance"


@dataclasses.dataclass(frozen=True)
class Suite:
    title: str
    directory: pathlib.Path  # Holds the top-level package of the tests.
    package: str
    pytest_arguments: tuple[str, ...]


def cpython():
    version = sysconfig.get_python_version()
    directory = pathlib.Path(sysconfig.get_path("stdlib"))
    if not (directory / "test" / "test_asyncio").is_dir():
        directory = _cached(f"cpython-{version}", lambda work: _fetch_cpython(work, version))
    # These are unittest tests: pytest only finds them, and must not alter logging or warnings.
    arguments = (
        "test/test_asyncio --ignore-glob=*windows* --config-file=/dev/null --assert=plain"
        " -o python_classes= -o python_functions= -p no:logging -p no:warnings"
        " -p no:unraisableexception -p no:threadexception"
    )
    return Suite("CPython's test_asyncio", directory, "test.test_asyncio", (*arguments.split(),))


def anyio():
    version = importlib.metadata.version("anyio")
    directory = _cached(f"anyio-{version}", lambda work: _fetch_anyio(work, version))
    return Suite(f"anyio {version}", directory, "tests", ("tests", "--timeout=0"))


SUITES = {"cpython": cpython, "anyio": anyio}


def _cached(name, fetch):
    target = CACHE / name
    if not target.exists():
        print(f"fetching the tests of {name}", flush=True)
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as work:
            fetch(pathlib.Path(work)).rename(target)
    return target


def _run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        raise LookupError(f"{command[0]} failed:\n{done.stderr.strip()}")
    return done.stdout


def _fetch_anyio(work, version):
    download = ["-m", "pip", "download", "--no-deps", "--no-binary", "anyio"]
    _run(sys.executable, *download, f"anyio=={version}", cwd=work)
    with tarfile.open(work / f"anyio-{version}.tar.gz") as sdist:
        sdist.extractall(work, filter="data")
    return work / f"anyio-{version}"


def _fetch_cpython(work, version):
    """Unpack Debian's package of the tests, leaving the system's own apt state alone."""
    if not shutil.which("apt-get"):
        raise LookupError("this Python ships without its tests, and fetching them needs apt-get")
    sources = _run("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)")
    mirrors = [uri for uri in sources.split() if uri.endswith("/debian/")]
    if not mirrors:
        raise LookupError("this Python ships without its tests, and apt knows no Debian mirror")
    # Only Debian's unstable release carries several versions of Python.
    keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
    (work / "sid.list").write_text(f"deb [signed-by={keyring}] {mirrors[0]} sid main\n")
    (work / "lists" / "partial").mkdir(parents=True)
    apt = [
        "apt-get",
        f"-oDir::Etc::SourceList={work}/sid.list",
        "-oDir::Etc::SourceParts=-",
        f"-oDir::State::Lists={work}/lists",
        f"-oDir::Cache={work}",
    ]
    _run(*apt, "update")
    _run(*apt, "download", f"libpython{version}-testsuite", cwd=work)
    _run("dpkg-deb", "--extract", *work.glob("*.deb"), work / "unpacked")
    directory = work / "unpacked" / "usr" / "lib" / f"python{version}"
    # test.support is not in that package; every interpreter has its own.
    (directory / "test" / "__init__.py").write_text(
        "import sysconfig\n__path__.append(sysconfig.get_path('stdlib') + '/test')\n"
    )
    return directory
