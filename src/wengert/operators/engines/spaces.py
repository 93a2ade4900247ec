"""A tree of values as one real vector, and back."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from wengert.library.operands import inexact_dtype
from wengert.operators import trees
from wengert.operators.engines.base import Array, DType, Engine
from wengert.operators.engines.stored import Stored, is_sparse
from wengert.operators.signatures import parts_of, with_parts


@dataclass(frozen=True, eq=False)
class Leaf:
    """A differentiable number or array. The shape of a sparse one is that of its stored values."""

    kind: type
    shape: tuple[int, ...]
    dtype: DType
    stored: Stored | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_complex(self) -> bool:
        return self.dtype.kind == "c"

    @property
    def dimension(self) -> int:
        """Over the reals. The real parts come first in a vector, and then the imaginary ones."""
        return self.size * (1 + self.is_complex)

    def formed(self, array: Array) -> Any:
        """An array as this leaf's sort of object, as far as its shape allows."""
        if not isinstance(array, np.ndarray):
            return array
        if self.stored:
            return self.stored.matrix(array) if array.ndim == 1 else list(map(self.formed, array))
        if self.kind is np.matrix and array.shape == self.shape:
            return array.view(np.matrix)
        return array if self.kind is np.ndarray or array.ndim else array[()]


@dataclass(frozen=True)
class _Node:
    kind: type
    parts: dict[Any, _Node | Leaf | None]  # None stands for a constant.


class Space:
    """The structure of a value. Vectors in it lie along the last axis of an array."""

    def __init__(self, engine: Engine, value: Any, role: str) -> None:
        self.engine = engine
        self.leaves: list[Leaf] = []
        self.root = self._scanned(value, role, in_record=False)
        self.dimension = sum(leaf.dimension for leaf in self.leaves)
        self.dtype = engine.working_dtype(self.leaves)

    def _scanned(self, value: Any, role: str, in_record: bool) -> _Node | Leaf | None:
        if (parts := parts_of(value)) is not None:
            in_record |= trees.is_record(value)
            scanned = {
                key: self._scanned(part, trees.path_to(role, value, key), in_record)
                for key, part in parts.items()
            }
            return _Node(type(value), scanned)
        stored = Stored(value) if is_sparse(value) and self.engine.calls_numpy_code else None
        dtype = value.dtype if stored else self.engine.dtype_of(value)
        if dtype is None:
            if trees.is_inert(value) or (in_record and not hasattr(value, "shape")):
                return None
            raise TypeError(
                f"{role} is {trees.describe(value)}, which engine={self.engine.name!r} cannot "
                "differentiate: use numbers and arrays, alone or in tuples, lists, dicts and "
                "dataclasses"
            )
        if dtype.kind not in ("fc" if in_record else "fciu"):
            return None
        shape = (stored.size,) if stored else tuple(getattr(value, "shape", ()))
        self.leaves.append(leaf := Leaf(type(value), shape, inexact_dtype(dtype), stored))
        return leaf

    @functools.cached_property
    def epsilons(self) -> Array:
        """The relative precision of each entry."""
        each = [float(np.finfo(leaf.dtype).eps) for leaf in self.leaves]
        return np.repeat(each, np.array([leaf.dimension for leaf in self.leaves], int))

    @property
    def eps(self) -> float:
        return float(self.epsilons.max(initial=np.finfo(float).eps))

    def basis(self) -> Array:
        return self.engine.array(np.eye(self.dimension, dtype=self.dtype), self.dtype)

    # From values to vectors.

    def entries(self, value: Any, role: str) -> list[tuple[Leaf, Any, str]]:
        """Each leaf, with what stands in its place in `value`, and what that is called."""
        return list(self._paired(self.root, value, role, False))

    def _paired(
        self, node: _Node | Leaf | None, value: Any, role: str, batched: bool
    ) -> Iterator[tuple[Leaf, Any, str]]:
        if isinstance(node, Leaf):
            yield node, value, role
        elif node is not None:
            parts = dict.fromkeys(node.parts) if value is None else parts_of(value)
            if isinstance(value, np.ndarray) and value.ndim > batched:  # It may stand for a list.
                parts = dict(enumerate(np.moveaxis(value, int(batched), 0)))
            if parts is None or parts.keys() != node.parts.keys():
                wanted = trees.describe_container(node.kind, list(node.parts))
                found = trees.describe_container(type(value), list(parts)) if parts else None
                raise ValueError(f"{role} must be {wanted}, not {found or trees.describe(value)}")
            for key, part in node.parts.items():
                yield from self._paired(part, parts[key], f"{role}[{key!r}]", batched)

    def vector(self, value: Any, role: str, dtype: DType | None = None) -> Array:
        """The value itself, or another that the function has returned in its place."""
        pieces = []
        for leaf, entries, name in self.entries(value, role):
            if leaf.stored:
                entries = leaf.stored.values_of(entries, name, is_complete=True)
            pieces += self._pieces(leaf, entries, name, (), dtype or self.dtype)
        return self._joined(pieces, ())

    def directions(self, value: Any, role: str, batched: bool = False) -> Array:
        """In rows, of which there is one unless `batched`. None stands for zeros."""
        found = []
        for leaf, entries, name in self._paired(self.root, value, role, batched):
            if leaf.stored and entries is not None:
                entries = leaf.stored.values_of(entries, name, batched)
            elif is_sparse(entries):
                entries = entries.toarray()
            elif isinstance(entries, list | tuple | range):
                entries = np.asarray(entries)
            found.append((leaf, entries, name))
        shapes = (getattr(entries, "shape", ()) for _, entries, _ in found if entries is not None)
        batch = tuple(next(shapes, ())[:1]) if batched else ()
        if batched and not batch:
            raise ValueError(f"with batched=True, {role} must have a leading axis")
        pieces = []
        for leaf, entries, name in found:
            entries = np.zeros((*batch, *leaf.shape)) if entries is None else entries
            pieces += self._pieces(leaf, entries, name, batch, self.dtype)
        return self._joined(pieces, batch) if batched else self._joined(pieces, ())[None]

    def _pieces(
        self, leaf: Leaf, entries: Any, role: str, batch: tuple[int, ...], dtype: DType
    ) -> list[Array]:
        if (own := self.engine.dtype_of(entries)) is None:
            raise TypeError(f"{role} must be a number or an array, not {trees.describe(entries)}")
        shape, wanted = tuple(getattr(entries, "shape", ())), (*batch, *leaf.shape)
        if shape != wanted and (wanted or math.prod(shape) != 1):
            raise ValueError(f"{role} has shape {shape}, and must have shape {wanted}")
        if leaf.is_complex:
            dtype = np.result_type(dtype, np.complex64)
        elif own.kind == "c" and dtype.kind != "c":
            raise TypeError(f"{role} is complex, and the value that it belongs to is real")
        flat = self.engine.array(entries, dtype).reshape((*batch, leaf.size))
        return [flat.real, flat.imag] if leaf.is_complex else [flat]

    def _joined(self, pieces: list[Array], batch: tuple[int, ...]) -> Array:
        if len(pieces) == 1 and not self.engine.calls_numpy_code:
            return pieces[0]
        pieces = pieces or [self.engine.array(np.zeros((*batch, 0)), self.dtype)]
        return self.engine.library(*pieces).concatenate(pieces, -1)

    # From vectors to values.

    def halves(self, vectors: Array) -> Iterator[tuple[Leaf, list[Array]]]:
        """For each leaf, its real parts, and its imaginary ones if it has any."""
        start = 0
        for leaf in self.leaves:
            starts = [start, start + leaf.size][: 1 + leaf.is_complex]
            shape = (*vectors.shape[:-1], *leaf.shape)
            yield leaf, [vectors[..., k : k + leaf.size].reshape(shape) for k in starts]
            start += leaf.dimension

    def split(self, vectors: Array) -> Iterator[tuple[Leaf, Array]]:
        for leaf, halves in self.halves(vectors):
            yield leaf, self.engine.complex(*halves) if leaf.is_complex else halves[0]

    def built(self, leaves: Iterable[Any]) -> Any:
        """This structure with the given leaves, and None for each constant."""
        rest = iter(leaves)

        def build(node: _Node | Leaf | None) -> Any:
            if not isinstance(node, _Node):
                return node and next(rest)
            return trees.assembled(node.kind, {key: build(x) for key, x in node.parts.items()})

        return build(self.root)

    def derivative(self, vectors: Array) -> Any:
        """What the caller gets for a vector, or for a batch of them."""
        return self.built(
            leaf.formed(self.engine.released(self.engine.array(entries, leaf.dtype)))
            for leaf, entries in self.split(vectors)
        )

    def moved(self, value: Any, vector: Array) -> Any:
        """A copy of the value that this space was made from, at another point."""
        rest = (self.engine.argument(entries, leaf) for leaf, entries in self.split(vector))
        successors: dict[int, Any] = {}

        def move(node: _Node | Leaf | None, old: Any) -> Any:
            if isinstance(node, _Node):
                parts = parts_of(old) or {}
                made = with_parts(old, {key: move(x, parts[key]) for key, x in node.parts.items()})
                _renew_attributes(made, node, successors)
                return made
            new = next(rest) if node else old.copy() if isinstance(old, np.ndarray) else old
            if isinstance(old, np.ndarray):
                successors[id(old)] = new
            return new

        return move(self.root, value)


def _renew_attributes(made: Any, node: _Node, successors: dict[int, Any]) -> None:
    """Beside its fields, an object may hold their old arrays, or what was cached from them."""
    members = getattr(made, "__dict__", {})
    for name in members.keys() - node.parts.keys():
        if isinstance(getattr(node.kind, name, None), functools.cached_property):
            del members[name]
        else:
            members[name] = replaced(members[name], lambda x: successors.get(id(x), x))


def replaced(value: Any, change: Callable[[Any], Any], within: tuple[int, ...] = ()) -> Any:
    """A tree with `change(leaf)` for each leaf. A container with no change is not copied."""
    if (parts := None if id(value) in within else parts_of(value)) is None:
        return change(value)
    new = {key: replaced(part, change, (*within, id(value))) for key, part in parts.items()}
    return value if all(new[key] is parts[key] for key in parts) else with_parts(value, new)


def copy_of(value: Any) -> Any:
    """A tree whose NumPy and SciPy arrays no later write changes."""
    return replaced(value, lambda x: x.copy() if isinstance(x, np.ndarray) or is_sparse(x) else x)


def leaves_of(value: Any) -> list[Any]:
    found: list[Any] = []

    def note(leaf: Any) -> Any:
        found.append(leaf)
        return leaf

    replaced(value, note)
    return found
