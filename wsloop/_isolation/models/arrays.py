"""NumPy 2: arrays, ufuncs, the common functions and a Generator of the task's own.

Evidence: NumPy's page on thread safety allows threads to read one array, and to use their own
arrays and generators. Its error state and print options are context variables, which a step has.
tests/isolation/test_arrays.py checks that no entry changes the arguments said to be read-only.

One node stands for arrays, scalars and dtypes alike. Views share memory in ways that the proof
cannot see, so an array that existed before the step is never written.
"""

from __future__ import annotations

import sys
from types import BuiltinFunctionType, FunctionType
from typing import Any

from wsloop._isolation import values
from wsloop._isolation.allowed import words
from wsloop._isolation.graph import ATOM, ITEMS, Node, Var
from wsloop._isolation.models.call import Call
from wsloop._isolation.site import Site, describe, per_node


def _counts(**lists: str) -> dict[str, int]:
    return {name: int(key[1:]) for key, text in lists.items() for name in text.split()}


# By module: how many leading arguments a function only reads. Any later one could be `out`.
FUNCTIONS = {
    "numpy": _counts(
        _1="""all any argmax argmin around concatenate cumprod cumsum max mean median min prod ptp
        round stack std sum trace var""",
        _2="dot outer percentile quantile take",
        _3="clip",
        _9="""allclose append arange argsort argwhere array array_equal array_split asarray
        ascontiguousarray average bincount column_stack convolve copy corrcoef count_nonzero cov
        cross diag diff digitize dtype expand_dims eye flatnonzero flip full full_like gradient
        histogram hstack identity interp isclose isin linspace meshgrid nonzero ones ones_like
        polyfit polyval ravel repeat reshape roll searchsorted sort squeeze tile transpose tril
        triu unique vstack where zeros zeros_like
        bool complex128 float32 float64 int16 int32 int64 int8 uint16 uint32 uint64 uint8""",
    ),
    "numpy.linalg": _counts(_9="cholesky det eig eigh eigvals eigvalsh inv lstsq norm qr solve"),
    "numpy.fft": _counts(_1="fft fft2 ifft ifft2 irfft rfft", _9="fftfreq fftshift rfftfreq"),
    "numpy.random": _counts(_9="default_rng"),
}
# The same for methods, the receiver included.
METHODS = _counts(
    _0="fill partition sort",
    _1="""all any argmax argmin cumprod cumsum max mean min prod round std sum trace var
    random shuffle standard_normal""",
    _2="dot take",
    _3="clip",
    _9="""argsort astype copy flatten item nonzero ravel repeat reshape squeeze swapaxes tobytes
    tolist transpose
    binomial choice exponential integers lognormal normal permutation poisson uniform""",
)
ATTRIBUTES = words("T dtype imag itemsize nbytes ndim real shape size")
# These never return a view, unless they are given `copy` or `out`. Neither does a ufunc.
COPYING = words("""
    array astype concatenate copy cumsum flatten full_like max mean min ones_like sort stack std sum
    where zeros_like
""")


def _numpy() -> Any:
    module = sys.modules.get("numpy")
    return module if str(getattr(module, "__version__", "")).startswith("2.") else None


def is_array(value: Any) -> bool:
    """Whether it holds no objects, and its memory can be written only through other arrays."""
    numpy = _numpy()
    if numpy is None:
        return False
    while type(value) is numpy.ndarray and not value.dtype.hasobject:
        if value.base is None or type(value.base) is bytes:
            return True
        value = value.base
    kind = type(value)
    is_number = type(kind) is type and issubclass(kind, (numpy.number, numpy.bool))
    return is_number and vars(numpy).get(kind.__name__) is kind


def entry_for(value: Any) -> tuple[str, int] | None:
    """The name of one of NumPy's own callables, and how many arguments it only reads."""
    numpy, kind = _numpy(), type(value)
    if numpy is None:
        return None
    if kind is numpy.ufunc:
        is_own = vars(numpy._core.umath).get(value.__name__) is value
        return ("ufunc", value.nin) if is_own or value is numpy.matmul else None
    if kind is FunctionType:
        if not str(value.__globals__.get("__name__")).startswith("numpy."):
            return None
    elif not any(kind is each for each in _callable_types(numpy)):
        return None
    if not str(value.__module__).startswith("numpy"):
        return None
    name = value.__name__
    for module, table in FUNCTIONS.items():
        if name in table and getattr(sys.modules.get(module), name, None) is value:
            return name, table[name]
    return None


def _callable_types(numpy: Any) -> list[type]:
    seeding = getattr(sys.modules.get("numpy.random"), "default_rng", len)
    return [BuiltinFunctionType, type, type(numpy.dtype), type(numpy.sum), type(seeding)]


def new(site: Site, sources: Var) -> Var:
    """An array of objects can hold whatever went into it."""
    site.require("has_plain_numpy")
    site.analysis.releases_gil = True
    site.works()
    values.use(site, sources, values.STRICT)
    objects = _objects_in(site, values.all_used(site, values.STRICT))
    return site.union(site.make(_numpy().ndarray, objects, "array"), site.analysis.atom)


@per_node
def _objects_in(site: Site, node: Node, out: Var) -> None:
    if node.layout == "buffer":
        site.refuse(f"hands {describe(node)} to NumPy, which may share its memory", "pass bytes")
    if node.layout not in ("array", "atom", "builtin", "class", "slice"):
        out.add(node)


def parts(site: Site, node: Node) -> Var:
    """What indexing or iterating gives."""
    return site.union(site.analysis.one(node), site.analysis.atom, site.load(node))


def change(site: Site, node: Node, sources: Var) -> None:
    site.write(node)
    new(site, sources)
    site.store(node, ITEMS, site.load(site.new(_numpy().ndarray, "array")))


def get(site: Site, node: Node, out: Var, name: str) -> None:
    if name in ATTRIBUTES:
        out.add(ATOM)
        if name in ("T", "dtype", "imag", "real"):
            out.add(node)
    elif name in METHODS:
        out.add(site.analysis.method(site.analysis.builtin("call_numpy", name), node))
    elif hasattr(node.type, name) or (not node.is_old and _is_known_to_numpy(name)):
        site.refuse(f"uses the attribute `{name}` of {describe(node)}, not known to be safe")
    else:
        out.add(node)  # A field of a named tuple, as linalg returns.


def _is_known_to_numpy(name: str) -> bool:
    numpy = _numpy()
    generator = getattr(sys.modules.get("numpy.random"), "Generator", None)
    return any(hasattr(each, name) for each in (numpy.float64, numpy.dtype, generator, list, dict))


def call_numpy(c: Call) -> Var:
    site = c.site
    name, count = c.callee.entry or (c.name, METHODS[c.name])
    out = c.argument(None, "out")
    out = site.union(c.positional(count), out)
    written = site.union(out, values.within(site, out))
    if name in ("median", "percentile", "quantile") and (c.count != count or c.given.named_rest):
        written = c.everything()
    if any(keyword == "overwrite_input" for keyword, _ in c.given.keywords):
        written = c.everything()
    written.each_of("array", lambda node: change(site, node, c.everything()))
    if name == "shuffle":
        c.argument(1, "x").each_of("array", lambda node: change(site, node, c.everything()))
        values.set_item(site, c.argument(1, "x"), c.analysis.atom, c.items(1, "x"), "__setitem__")
    made = new(site, c.everything())
    if name == "tolist":
        made = site.union(made, values.new_data(site))
        values.new_data(site).include(site.load(site.new(_numpy().ndarray, "array")))
    keywords = {keyword for keyword, _ in c.given.keywords}
    if name == "astype" and c.count != 2:
        keywords.add("copy")
    is_copy = (name == "ufunc" or name in COPYING) and "copy" not in keywords
    views = c.analysis.var()
    (
        written if is_copy and not c.given.named_rest else values.all_used(site, values.STRICT)
    ).each_of("array", views.add)
    return site.union(made, views, site.load(site.new(_numpy().ndarray, "array")))
