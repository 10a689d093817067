"""What the proof reasons about: nodes, which stand for objects, and variables, which hold nodes.

A *new* node stands for the objects of one type that one instruction makes during the step. An
*old* node stands for objects that existed before it; `heap.py` finds which. None has no node.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Any

Queue = deque[tuple[Callable[[Any], object], Any]]

# The keys of a node's fields, beside the names of attributes and some tuples.
ITEMS = "<items>"  # Elements, a dict's values, or what a cell holds.
KEYS = "<keys>"
FUNCTION = "<function>"  # Of a method, a partial or a descriptor; a defaultdict's factory.
SETTER = "<setter>"
SELF = "<self>"
DEFAULTS = "<defaults>"
SOURCE = "<source>"  # What an old iterator or view runs over.
ATTRIBUTES = "<attributes>"  # The values of all attributes.
COPIED = "<copied>"  # What any attribute of a copy may hold.


class Var:
    __slots__ = ("_queue", "_watchers", "nodes")

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._watchers: list[Callable[[Node], object]] = []
        self.nodes: dict[Node, None] = {}  # In order, so that a verdict is repeatable.

    def add(self, node: Node) -> None:
        if node not in self.nodes:
            self.nodes[node] = None
            for watcher in self._watchers:
                self._queue.append((watcher, node))

    def each(self, watcher: Callable[[Node], object]) -> None:
        """Have `watcher` called once with every node that this holds or comes to hold."""
        self._watchers.append(watcher)
        for node in self.nodes:
            self._queue.append((watcher, node))

    def each_of(self, layout: str, watcher: Callable[[Node], object]) -> None:
        self.each(lambda node: watcher(node) if node.layout == layout else None)

    def each_present(self, watcher: Callable[[Node], object]) -> None:
        self.each(lambda node: None if node is ABSENT else watcher(node))

    def include(self, other: Var) -> None:
        if other is not self:
            other.each(self.add)


class Node:
    """`layout` says how the compiled part of the objects behaves: see `allowed.LAYOUTS`."""

    def __init__(self, layout: str, kind: Any = None, value: Any = None) -> None:
        self.layout = layout
        self.type = self.base = kind  # The base is the nearest compiled class.
        self.value = value  # The one object, a function's code, or a generator's scope.
        self.is_open = False  # The type has Python methods that the proof follows.
        self.has_dict = False
        self.model = ""  # Of a builtin: its function in `models.py`.
        self.entry: tuple[str, int] | None = None  # Of a callable of NumPy's: see `arrays.py`.
        self.place = ""  # Where the standard library defines the value, or the base.
        self.fields: dict[object, Var] = {}
        self.width = 0  # Of a new tuple whose items are kept apart, under their indexes.
        # For old nodes only.
        self.is_old = False
        self.label = ""
        self.parent: Node | None = None
        self.key: Any = None
        self.identity: object = None  # What tells it from the parent's other children there.
        self.needs_all = False  # Its contents are written, so no sample can stand for them.
        self.children: dict[object, Node] = {}
        self.requests: dict[object, None] = {}  # The fields that are to be read from the heap.
        self.readers: dict[object, dict[Any, None]] = {}  # Sites, by key.
        self.writers: dict[
            object, dict[Any, bool]
        ] = {}  # Sites, and whether each can drop a value.


# These have no fields, so all analyses share them.
ATOM = Node("atom", str)  # Any value that is immutable and refers to no other kind.
ABSENT = Node("absent")  # What a look-up finds if there is no such name.
