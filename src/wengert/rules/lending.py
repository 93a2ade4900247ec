"""Handing a call's values to Python at run time, and taking back what it returns."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from wengert.capture import attributes, kinds
from wengert.capture.evaluator import Evaluator
from wengert.capture.export import Exporter
from wengert.capture.heap import Heap
from wengert.capture.outcomes import Shape, describe
from wengert.ir import ArrayType, Atom
from wengert.library.creation import laid_out
from wengert.library.families import family_of
from wengert.operators import trees
from wengert.operators.at_a_point import stop_gradient
from wengert.operators.signatures import parts_of


class Lender(Exporter):
    """Arrays go as copies in their own memory order, and outside objects as themselves.

    Its code needs no journal, so a solver, or the `pull` of `vjp`, can run it at any time.
    """

    def __init__(self, heap: Heap, copies_containers: bool = False) -> None:
        super().__init__(heap, lend=True, guards_layouts=True)
        self.copies_containers = copies_containers
        self.originals: list[Any] = []

    def expression(self, value: Any, aliased: bool = False) -> str:
        is_copied = family_of(type(value)) or type(value) in (list, dict)
        if id(value) in self.heap.outside and not (is_copied and self.copies_containers):
            self.heap.pin_identity(value)
            self.originals.append(self.heap.outside[id(value)].real)
            return self.constant(self.originals[-1])
        self.has_foreign |= isinstance(value, kinds.Foreign)
        return super().expression(value, aliased)


def _is_column_major(x: Any) -> bool:
    return type(x) is np.ndarray and x.flags.f_contiguous and not x.flags.c_contiguous


class Form(NamedTuple):
    """The type of a result, down to its leaves."""

    kind: type
    parts: tuple[tuple[Any, Form], ...] = ()
    leaf: Shape | None = None
    is_column_major: bool = False
    sparse: tuple[type, tuple[int, ...], str] | None = None  # The parts then go to this class.

    @staticmethod
    def of(value: Any, leaves: list[Any]) -> Form:
        if family_of(type(value)):
            matrix = value if value.format in ("csr", "csc") else value.tocoo()
            indices = [matrix.coords] if matrix.format == "coo" else [matrix.indices, matrix.indptr]
            form = Form.of((matrix.data, *indices), leaves)
            return form._replace(sparse=(type(matrix), value.shape, value.format))
        if (parts := parts_of(value)) is None or _has_more_than(parts, value):
            return Form(type(value), (), describe(value, leaves, False), _is_column_major(value))
        return Form(type(value), tuple((key, Form.of(x, leaves)) for key, x in parts.items()))

    @property
    def types(self) -> list[ArrayType]:
        return self.leaf.leaves() if self.leaf else [t for _, x in self.parts for t in x.types]

    @property
    def holds_objects(self) -> bool:
        if self.leaf is not None:
            return self.leaf.keys is not None
        return any(part.holds_objects for _, part in self.parts)

    def build(self, ev: Evaluator, atoms: Iterator[Atom]) -> Any:
        if self.sparse is not None:
            cls, shape, format = self.sparse
            data, *indices = self._replace(sparse=None).build(ev, atoms)
            matrix = ev.call(cls, [(data, *ev.call(stop_gradient, [tuple(indices)])), shape])
            return ev.call(attributes.get(ev, matrix, "asformat"), [format])
        if self.leaf is None:
            return trees.assemble(ev, self.kind, {k: x.build(ev, atoms) for k, x in self.parts})
        found = self.leaf.rebuild(atoms)
        return laid_out(found.atom, "F") if self.is_column_major else found


def _has_more_than(parts: dict[Any, Any], container: Any) -> bool:
    return not getattr(container, "__dict__", {}).keys() <= parts.keys()
