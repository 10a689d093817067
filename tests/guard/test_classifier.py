"""What the guard makes of a module, even when it cannot look at the disk."""

import asyncio
import contextlib

import pytest

from wsloop._guard.classifier import Classifier, Kind

TREE = {
    "app/views.py": "import asyncio",
    "target/client-1.0.dist-info/RECORD": "client/__init__.py,,\nplain.py,,\n",
    "target/client/__init__.py": "import asyncio",
    "target/client/helper.py": "",
    "target/plain.py": "",
    "target/script.py": "import asyncio",
    "site-packages/pool/__init__.py": "",
    "site-packages/pool/helper.py": "",
    "site-packages/pool/deep/waiting.py": "async def wait(): ...",
}
KINDS = [
    ("app", "views", Kind.USER),
    ("target", "script", Kind.USER),
    ("target", "client.helper", Kind.LIBRARY),
    ("target", "plain", Kind.WATCHED),
    ("site-packages", "pool.helper", Kind.LIBRARY),
]


@pytest.fixture
def kind_of(tmp_path):
    for name, text in TREE.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return lambda folder, module: judge(module, tmp_path.joinpath(folder, *module.split(".")))


def judge(module, stem):
    return Classifier(whole_app=True, parallel=(), neutral=()).kind(module, f"{stem}.py")


@contextlib.contextmanager
def no_descriptors():
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.parametrize(("folder", "module", "kind"), KINDS)
def test_code_keeps_the_lock_while_it_cannot_be_read(kind_of, folder, module, kind):
    with no_descriptors():
        assert kind_of(folder, module) == Kind.LIBRARY
    assert kind_of(folder, module) == kind


def test_code_with_no_folder_on_disk_is_the_users(kind_of):
    assert kind_of("missing", "views") == Kind.USER
    assert kind_of("app/views.py", "zipped") == Kind.USER


def test_the_standard_library_needs_no_descriptor():
    with no_descriptors():
        assert judge("asyncio.streams", asyncio.streams.__file__[:-3]) == Kind.ASYNCIO
