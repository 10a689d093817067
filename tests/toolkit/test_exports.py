"""The public names, their printed paths, and the stub that describes the compiled ones."""

import ast
import importlib
import pickle
from pathlib import Path

import pytest

from wsloop import sync

MODULES = ["wsloop", *(f"wsloop.{name}" for name in ("anyio", "fs", "prometheus", "sync", "time"))]


@pytest.mark.filterwarnings("ignore:.*Policy.*:DeprecationWarning")
@pytest.mark.parametrize("name", MODULES)
def test_classes_print_under_their_public_path(name):
    module = importlib.import_module(name)
    for value in [getattr(module, export) for export in module.__all__]:
        if isinstance(value, type):
            assert repr(value).endswith(
                (f" '{name}.{value.__name__}'>", f"enum '{value.__name__}'>")
            )
            assert value.__module__ == name
            assert pickle.loads(pickle.dumps(value)) is value


def test_sync_exports_all_that_it_shows():
    assert sorted(name for name in vars(sync) if not name.startswith("_")) == sorted(sync.__all__)


def test_the_stub_has_the_compiled_classes_methods():
    stub = ast.parse(Path(sync.__file__).with_suffix(".pyi").read_text())
    classes = {node.name: node for node in stub.body if isinstance(node, ast.ClassDef)}

    def stated(name):
        bases = [base.id for base in classes[name].bases if getattr(base, "id", None) in classes]
        return {node.name for node in classes[name].body}.union(*map(stated, bases))

    def public(names):
        return sorted(name for name in names if not name.startswith("_"))

    values = {name: getattr(sync, name) for name in sync.__all__}
    kinds = {
        n: v for n, v in values.items() if isinstance(v, type) and not issubclass(v, Exception)
    }
    assert public(classes) == public(kinds)
    for name, kind in kinds.items():
        assert public(stated(name)) == public(dir(kind)), name
