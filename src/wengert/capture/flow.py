"""The control-flow graph of a code object: its loops, join points and live variables."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from types import CodeType, FunctionType
from typing import Any

from wengert.capture.bytecode import UnknownBytecode, decode

_ENDS = ("return", "raise", "reraise", "jump")
_SEES_ALL_LOCALS = {"locals", "vars", "eval", "exec", "super"}


class Code:
    """A decoded code object. The position one past the last instruction stands for returning."""

    def __init__(self, code: CodeType) -> None:
        self.raw = code
        self.instructions, self.handlers, self.local_names = decode(code)
        self.exit = len(self.instructions)

    @cached_property
    def _successors(self) -> list[list[int]]:
        edges = []
        for k, instruction in enumerate(self.instructions):
            onward = [] if instruction.name in _ENDS else [k + 1]
            onward += [self.exit] if instruction.name == "return" else []
            edges.append(onward if instruction.target is None else [*onward, instruction.target])
        return [*edges, []]

    @cached_property
    def _predecessors(self) -> list[list[int]]:
        edges: list[list[int]] = [[] for _ in self._successors]
        for k, onward in enumerate(self._successors):
            for target in onward:
                edges[target].append(k)
        return edges

    @cached_property
    def loops(self) -> dict[int, frozenset[int]]:
        """The instructions of each loop, by its first. Paths that only raise count as inside."""
        if not any(i.target is not None and i.target <= k for k, i in enumerate(self.instructions)):
            return {}
        order = _postorder(0, self._successors.__getitem__)
        raising = order.keys() - self._returning.keys()
        bodies: dict[int, set[int]] = {}
        for k in order:
            for header in self._successors[k]:
                if order[header] >= order[k]:
                    inside = _postorder(k, partial(self._predecessors_within, header))
                    bodies.setdefault(header, set(raising)).update(inside.keys() & order.keys())
        return {header: frozenset(body) for header, body in bodies.items()}

    def _predecessors_within(self, header: int, position: int) -> list[int]:
        return [] if position == header else self._predecessors[position]

    @cached_property
    def _returning(self) -> dict[int, int]:
        return _postorder(self.exit, self._predecessors.__getitem__)

    @cached_property
    def _post_dominators(self) -> dict[int, int]:
        # Cooper, Harvey and Kennedy's iteration, on the reversed graph.
        rank, parent = self._returning, {self.exit: self.exit}
        changed = True
        while changed:
            changed = False
            for k in list(reversed(rank))[1:]:
                meet, *others = (j for j in self._successors[k] if j in parent)
                for other in others:
                    while meet != other:
                        if rank[meet] < rank[other]:
                            meet = parent[meet]
                        else:
                            other = parent[other]
                changed |= parent.get(k) != meet
                parent[k] = meet
        return parent

    def join(self, position: int, beyond: frozenset[int] = frozenset()) -> int:
        """The first instruction, not in `beyond`, that every path from here to a return meets."""
        while (position := self._post_dominators.get(position, self.exit)) in beyond:
            pass
        return position

    @cached_property
    def _live(self) -> list[int]:
        if _SEES_ALL_LOCALS.intersection(self.raw.co_names):
            return [-1] * self.exit + [0]
        live, changed = [0] * (self.exit + 1), True
        while changed:
            changed = False
            for k in reversed(range(self.exit)):
                name, arg, _, _ = self.instructions[k]
                bits = 0
                for target in self._successors[k]:
                    bits |= live[target]
                if name == "store":
                    bits &= ~(1 << arg)
                elif (
                    name.startswith(("load", "store_cell", "make_cell", "delete"))
                    and type(arg) is int
                ):
                    bits |= 1 << arg
                if handler := self.handlers[k]:
                    bits |= live[handler.target]
                changed |= bits != live[k]
                live[k] = bits
        return live

    def is_live(self, local: int, position: int) -> bool:
        """Whether the value of a local variable here may still be read."""
        return bool(self._live[position] >> local & 1)

    @cached_property
    def has_except(self) -> bool:
        """Whether a handler here does more than tidy up a comprehension or a generator."""
        return any(instruction.name == "begin_except" for instruction in self.instructions)

    def can_end_early(self, header: int) -> bool:
        body = self.loops.get(header, frozenset())
        return any(j not in body for k in body - {header} for j in self._successors[k])

    def yields_within(self, positions: Iterable[int]) -> bool:
        return any(self.instructions[k].name == "yield" for k in positions)

    @cached_property
    def assigned_names(self) -> set[str]:
        """The attributes, globals and cells that the code assigns; `[]` if it assigns items."""
        names = set()
        for name, arg, _, _ in self.instructions:
            if name in ("set_attribute", "store_global", "store_cell"):
                names.add(self.local_names[arg] if name == "store_cell" else arg)
            elif (name == "apply" and arg[0].__name__ == "setitem") or arg in ("update", "append"):
                names.add("[]")
        return names


def _postorder(start: int, neighbours: Callable[[int], Iterable[int]]) -> dict[int, int]:
    """The nodes that can be reached, numbered as a depth-first search finishes them."""
    order: dict[int, int] = {}
    seen, path = {start}, [(start, iter(neighbours(start)))]
    while path:
        node, onward = path[-1]
        following = next((k for k in onward if k not in seen), None)
        if following is None:
            order[node] = len(order)
            path.pop()
        else:
            seen.add(following)
            path.append((following, iter(neighbours(following))))
    return order


def is_assigned_in(namespace: Any, name: str) -> bool:
    """Whether a function or method of a module's globals, or of a class, assigns this name."""
    for member in list((vars(namespace) if isinstance(namespace, type) else namespace).values()):
        is_class = isinstance(member, type) and not isinstance(namespace, type)
        for function in list(vars(member).values()) if is_class else [member]:
            code = function.__code__ if type(function) is FunctionType else None
            if code is not None and name in code.co_names:
                with suppress(UnknownBytecode):
                    if name in analysed(code).assigned_names:
                        return True
    return False


def analysed(code: CodeType) -> Code:
    return _analysed(code, code.co_filename)  # Code objects compare equal across files.


@lru_cache(maxsize=4096)
def _analysed(code: CodeType, _: str) -> Code:
    return Code(code)
