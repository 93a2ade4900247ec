"""A tree of traced values as its arrays, which travel in every call, and a skeleton of the rest."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wengert.capture import kinds
from wengert.capture.evaluator import Evaluator
from wengert.ir import Atom
from wengert.library.families import family_of
from wengert.library.numpy_matrix import in_class
from wengert.library.operands import atom, is_python_number
from wengert.library.values import Array, new_array, new_scalar
from wengert.operators import trees


class Slot(kinds.Constant):
    """Where a number, an array or a sparse matrix was. A dataclass would be part of the tree."""

    def __init__(self, index: int, kind: type, frame: Any) -> None:
        self.index, self.frame = index, frame
        self.kind = kind  # `float` stands for Python's numbers, and `np.generic` for NumPy's.

    def holding(self, value: Atom) -> Any:
        if family := family_of(self.kind):
            return family.joined(self.frame, value)
        if issubclass(self.kind, np.ndarray):
            return in_class(self.kind, new_array(value))
        return new_scalar(value, self.kind is float)


def taken_apart(
    ev: Evaluator, tree: Any, is_kept: Callable[[Any, str], bool], role: str
) -> tuple[list[Atom], Any]:
    """`is_kept(leaf, path)` must hold, or raise, for whatever is not numeric."""
    atoms: list[Atom] = []

    def take(leaf: Any, path: str, _: bool) -> Any:
        if is_kept(leaf, path):
            return leaf
        kind, frame = kinds.type_of(leaf), None
        if family := family_of(kind):
            frame, value = family.split(leaf)
        elif isinstance(leaf, Array):
            value = atom(leaf)
        else:
            kind, value = float if is_python_number(leaf) else np.generic, atom(leaf)
        atoms.append(value)
        return Slot(len(atoms) - 1, kind, frame)

    return atoms, trees.map_leaves(ev, take, tree, role)


def filled(ev: Evaluator, skeleton: Any, atoms: Sequence[Atom]) -> Any:
    def fill(leaf: Any, *_: Any) -> Any:
        return leaf.holding(atoms[leaf.index]) if isinstance(leaf, Slot) else leaf

    return trees.map_leaves(ev, fill, skeleton)
