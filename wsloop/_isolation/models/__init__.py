"""What the callables of `allowed.py` read, write, call and return.

A model may claim more than its callable does, never less. A method's receiver is argument 0.
"""

from __future__ import annotations

from collections.abc import Callable

from wsloop._isolation.graph import Var
from wsloop._isolation.models import arrays, containers, data, effects, objects
from wsloop._isolation.models.call import Call
from wsloop._isolation.models.objects import check_instance, classes_of, throw

__all__ = ["Call", "apply", "check_instance", "classes_of", "throw"]

# These can take long, whatever comes with them.
_WORK = frozenset(
    """
    best block deep_copy dump_json fold load_json make_hash ordered plain plain_list read_buffer
    reduce scalar scalar_list sort statistic substitute write_buffer extreme extend count_elements
    """.split()  # noqa: SIM905
)


MODELS: dict[str, Callable[[Call], Var | None]] = {
    name: function
    for module in (arrays, containers, data, effects, objects)
    for name, function in vars(module).items()
    if getattr(function, "__module__", None) == module.__name__
}


def apply(model: str, call: Call) -> Var:
    if model in _WORK:
        call.site.works()
    call.analysis.computes |= MODELS[model].__module__ != effects.__name__
    return MODELS[model](call) or call.analysis.nothing
