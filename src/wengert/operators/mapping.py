"""`vmap`: one program for the whole batch where that equals a loop, and otherwise the loop."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from wengert.capture import forms, kinds, prelude
from wengert.capture.evaluator import Evaluator
from wengert.capture.regions import CannotStage, Site
from wengert.errors import TraceError
from wengert.ir import ArrayType, Atom, Effect, Scope, Var, append, current
from wengert.library.families import Family
from wengert.library.operands import as_array, atom
from wengert.library.values import Array, new_array, result
from wengert.operators import trees
from wengert.operators.base import Operator, Recipe, constructs
from wengert.operators.signatures import parts_of
from wengert.primitives.structure import move_axis
from wengert.transforms.batch import CannotBatch, batch


@dataclass(frozen=True)
class _Axes:
    """A container of axes, made hashable."""

    parts: tuple[tuple[Any, Any], ...]


class _Pattern(kinds.Constant):
    """A sparse result, less its values. As a dataclass it would be taken for a container."""

    def __init__(self, family: Family, frame: Any) -> None:
        self.family, self.frame = family, frame


def _frozen(axes: Any) -> Any:
    if axes is None or (isinstance(axes, int | np.integer) and not isinstance(axes, bool)):
        return None if axes is None else int(axes)
    if (parts := parts_of(axes)) is not None:
        return _Axes(tuple((key, _frozen(axis)) for key, axis in parts.items()))
    raise TypeError(f"an axis must be an integer or None, alone or in a container, not {axes!r}")


def _map_with_axes(
    ev: Evaluator, function: Callable[[Any, Any], Any], node: Any, axes: Any, role: str
) -> Any:
    """A copy of a tree with `function(leaf, axis)` for each leaf. One axis serves a subtree."""
    if axes is None and role == "in_axes":
        return node  # Not a copy: the function may write to it.
    if not isinstance(axes, _Axes):

        def visit(leaf: Any, _: str, in_record: bool) -> Any:
            is_constant = role == "in_axes" and _is_constant(leaf, in_record)
            return leaf if is_constant else function(leaf, axes)

        return trees.map_leaves(ev, visit, node)
    parts, its_axes = trees.children(ev, node), dict(axes.parts)
    if parts is None or parts.keys() != its_axes.keys():
        found = trees.describe(node) if parts is None else f"the entries {list(parts)}"
        raise ValueError(f"{role} has the entries {list(its_axes)}, for a value with {found}")
    mapped = {key: _map_with_axes(ev, function, x, its_axes[key], role) for key, x in parts.items()}

    def without_axis(value: Any, name: str) -> Any:
        raise ValueError(f"{role} cannot name the attribute {name!r}: give its owner one axis")

    return trees.copy_with(ev, node, mapped, without_axis)


def _is_constant(leaf: Any, in_record: bool) -> bool:
    """None, or a field that is a name, a flag or a size: every element gets it whole."""
    is_size = forms.is_numeric(leaf) and not trees.is_differentiable(leaf, in_record)
    return leaf is None or (in_record and (is_size or trees.is_inert(leaf)))


def _stacked(results: Sequence[Any]) -> Atom:
    shapes = {getattr(x, "shape", ()) for x in results}
    if len(shapes) > 1:
        raise ValueError(f"vmap cannot stack results with the different shapes {sorted(shapes)}")
    return as_array(list(results)).atom


@dataclass(frozen=True)
class _Vmap(Recipe):
    in_axes: Any
    out_axes: Any

    def apply(
        self, ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        return _Mapping(ev, self, function, tuple(args), kwargs).run()


class _Mapping:
    """One call of a mapped function. Called with `k`, it evaluates element `k`."""

    def __init__(
        self,
        ev: Evaluator,
        recipe: _Vmap,
        function: Any,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        self.ev, self.recipe = ev, recipe
        self.function, self.args, self.kwargs = function, args, kwargs
        self.batches: list[Array] = []
        self.example: Any = None  # What one element returned.
        self.skeleton: dict[str, Any] | None = None  # Its leaves by path, less their numbers.
        _map_with_axes(ev, self._note_batch, args, recipe.in_axes, "in_axes")
        sizes = [len(x) for x in self.batches]
        if not sizes:
            raise ValueError("vmap needs at least one positional argument to map over")
        if len(set(sizes)) > 1:
            raise ValueError(f"vmap needs mapped axes of one length, and their lengths are {sizes}")
        self.size = sizes[0]

    def _note_batch(self, leaf: Any, axis: int) -> None:
        if kinds.type_of(leaf) is not np.ndarray or not trees.is_numeric(leaf) or not leaf.ndim:
            raise ValueError(
                f"vmap cannot map over axis {axis} of {trees.describe(leaf)}; "
                "pass an array with that axis, or give None for it in in_axes"
            )
        self.batches.append(np.moveaxis(leaf, normalize_axis_index(axis, leaf.ndim, "in_axes"), 0))

    def _element(self, parts: Iterator[Any]) -> tuple[Any, ...]:
        """Call the function on one element, and return the numbers and arrays in its result."""
        ev, leaves, skeleton = self.ev, [], {}
        args = _map_with_axes(ev, lambda *_: next(parts), self.args, self.recipe.in_axes, "in_axes")

        def collect(leaf: Any, path: str, _: bool) -> Any:
            skeleton[path] = np.ndarray if trees.is_numeric(leaf) else leaf
            if trees.is_numeric(leaf):
                leaves.append(trees.copied(leaf))
            elif sparse := trees.split(leaf):
                leaves.append(sparse.vector)
                skeleton[path] = sparse.frame
                return _Pattern(sparse.family, sparse.frame)
            elif not (ev.is_plain(leaf) or ev.is_old(leaf)):
                raise TypeError(
                    f"vmap cannot stack result{path}, which is {trees.describe(leaf)}: return "
                    "numbers and arrays, alone or in tuples, lists, dicts and dataclasses"
                )
            return leaf

        self.example = trees.map_leaves(ev, collect, ev.call(self.function, args, self.kwargs))
        if self.skeleton is not None and list(skeleton.items()) != list(self.skeleton.items()):
            raise ValueError("vmap cannot stack results that differ in more than their numbers")
        self.skeleton = skeleton
        return tuple(leaves)

    def __capture__(self, ev: Evaluator, k: Any) -> tuple[Any, ...]:
        return self._element(x[k] for x in self.batches)

    def run(self) -> Any:
        stacks = None if self.ev.mode.stepwise and self.size else self._at_once()
        if stacks is None:
            if not self.size:
                raise ValueError(
                    "vmap cannot find the shape of this function's result for an empty batch"
                )
            self.skeleton = None
            rows = self.ev.call(prelude.tabulate, [self, self.size])
            stacks = [_stacked(column) for column in zip(*rows, strict=True)]
        remaining = iter(stacks)

        def placed(leaf: Any, axis: int | None) -> Any:
            if isinstance(leaf, _Pattern):
                return self._matrices(leaf, next(remaining), axis)
            if not trees.is_numeric(leaf):
                return leaf
            stack = next(remaining)
            if axis is None:
                return self._shared(stack)
            return new_array(
                move_axis(stack, 0, normalize_axis_index(axis, stack.ndim, "out_axes"))
            )

        return _map_with_axes(self.ev, placed, self.example, self.recipe.out_axes, "out_axes")

    def _matrices(self, pattern: _Pattern, stack: Atom, axis: int | None) -> Any:
        """Sparse results cannot be stacked, and come as a list."""
        if axis not in (0, None):
            raise ValueError("out_axes must be 0 or None for a sparse result")
        values = stack if axis == 0 else atom(self._shared(stack))
        return pattern.family.joined(pattern.frame, values)

    def _shared(self, stack: Atom) -> Any:
        """The one value of a result that is not stacked."""
        rows = new_array(stack)
        if not np.all((rows == rows[0]) | (rows != rows)):
            raise ValueError("out_axes is None for a result that differs between the elements")
        return rows[0]

    def _at_once(self) -> list[Atom] | None:
        """Trace one element and batch it. None if that might differ from a loop."""
        ev, region = self.ev, None
        site = Site("vmap", None, current.location)
        inputs: dict[Atom, Atom] = {
            Var(ArrayType(x.shape[1:], x.dtype)): atom(x) for x in self.batches
        }
        try:
            with ev.attempt(site, None, self.size) as region:
                region.params = set(inputs)
                parts = [result(x) for x in inputs]
                outputs = [atom(leaf) for leaf in self._element(iter(parts))]
                writes = (
                    region.slots
                    or region.storages
                    or any(p.atom is not x for p, x in zip(parts, inputs))
                )
            if writes or any(op.effect == Effect.WORLD for op in region.scope.ops):
                raise CannotBatch("each element changes something outside the function")
            with Scope() as scope:
                stacks = batch(region.scope.ops, inputs, outputs, self.size)
        except (CannotStage, CannotBatch, TraceError) as signal:
            if isinstance(signal, CannotStage) and signal.region is not region:
                raise
            ev.notes[site] = f"run as a loop: {getattr(signal, 'reason', signal)}"
            return None
        for op in scope.ops:
            append(op)
        return stacks


@constructs
def vmap(f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Operator:
    """`f` applied to each element along `in_axes`, with the results stacked along `out_axes`.

    An axis of None passes an argument whole. Keyword arguments are passed whole.
    """
    return Operator(_Vmap(_frozen(in_axes), _frozen(out_axes)), f)
