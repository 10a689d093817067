"""One call of a modelled function, and the means to get at its arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from wsloop._isolation import calls, values
from wsloop._isolation.graph import Node, Var

if TYPE_CHECKING:
    from wsloop._isolation.site import Site


class Call:
    def __init__(self, site: Site, callee: Node, given: calls.Arguments) -> None:
        self.site = site
        self.analysis = site.analysis
        self.callee = callee
        self.given = given

    @property
    def name(self) -> str:
        return self.callee.place.rpartition(".")[2]

    @property
    def count(self) -> int | None:
        """Of the positional arguments, if that is known."""
        return len(self.given.positional) if self.given.rest is None else None

    def argument(self, index: int | None, *names: str) -> Var:
        given = self.given
        if index is not None and index < len(given.positional):
            return given.positional[index]
        found = [var for name, var in given.keywords if name in names]
        if given.rest is not None and index is not None:
            found.append(given.rest)
        if given.named_rest is not None and names:
            found.append(given.named_rest)
        return self.site.union(*found)

    def positional(self, start: int = 0) -> Var:
        given = self.given
        return self.site.union(*given.positional[start:], *filter(None, [given.rest]))

    def keywords(self, *but: str) -> Var:
        found = [var for name, var in self.given.keywords if name not in but]
        return self.site.union(*found, *filter(None, [self.given.named_rest]))

    def everything(self, start: int = 0) -> Var:
        if not (self.given.keywords or self.given.named_rest):
            return self.positional(start)
        return self.site.union(self.positional(start), self.keywords())

    def items(self, index: int, *names: str) -> Var:
        return values.items(self.site, self.argument(index, *names))

    def use(self, var: Var, how: values.Use) -> Var:
        return values.use(self.site, var, how)

    def invoke(self, function: Var, *arguments: Var) -> Var:
        return calls.call(self.site, function, calls.Arguments(arguments))

    def on_receiver(self, layouts: str, function: Callable[[Node], Var | None]) -> Var:
        """The callable raises TypeError for a receiver of any other layout."""
        out = self.analysis.var()

        def visit(node: Node) -> None:
            if values.is_known(self.site, node) and node.layout in layouts.split():
                out.include(function(node) or self.analysis.nothing)
            elif node.layout == "stream":
                self.site.refuse_node(node)

        self.argument(0).each(visit)
        return out

    def each_name(self, index: int, function: Callable[[str], object]) -> None:
        """For an argument that names an attribute."""
        literal = self.given.literals[index : index + 1]
        if literal and literal[0] is not None:
            function(literal[0])
            return

        def visit(node: Node) -> None:
            if node.layout == "scalar" or (node.layout == "atom" and node.value is None):
                cause = f"calls {self.name} with a name that is not a constant"
                self.site.refuse(cause, "name the attribute in the code")
            if node.layout == "atom":
                function(node.value)

        self.argument(index).each(visit)
