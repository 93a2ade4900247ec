"""`vmap`: one program for a whole batch where that is the same as a loop, and otherwise the loop."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from wengert.capture import kinds, prelude
from wengert.capture.evaluator import Evaluator
from wengert.capture.regions import CannotStage, Site
from wengert.errors import TraceError
from wengert.ir import ArrayType, Atom, Effect, Scope, Var, append, current
from wengert.library.operands import as_array, atom
from wengert.library.values import Array, new_array, result
from wengert.operators import trees
from wengert.operators.base import Operator, Recipe, constructs
from wengert.primitives.structure import move_axis
from wengert.transforms.batch import CannotBatch, batch


@dataclass(frozen=True)
class _Axes:
    """A container of axes, made hashable."""

    parts: tuple[tuple[Any, Any], ...]


def _frozen(axes: Any) -> Any:
    if axes is None or (isinstance(axes, int | np.integer) and not isinstance(axes, bool)):
        return axes
    if isinstance(axes, tuple | list | dict):
        items = axes.items() if isinstance(axes, dict) else enumerate(axes)
        return _Axes(tuple((key, _frozen(axis)) for key, axis in items))
    raise TypeError(f"an axis must be an integer or None, alone or in a container, not {axes!r}")


def _map_with_axes(
    ev: Evaluator, function: Callable[[Any, Any], Any], node: Any, axes: Any, role: str
) -> Any:
    """A copy of a tree with `function(leaf, axis)` for each leaf. One axis serves a whole subtree."""
    if not isinstance(axes, _Axes):
        if axes is None and role == "in_axes":
            return node
        return trees.map_leaves(ev, lambda leaf, *_: function(leaf, axes), node)
    parts, its_axes = trees.children(ev, node), dict(axes.parts)
    if parts is None or parts.keys() != its_axes.keys():
        raise ValueError(
            f"{role} has the entries {list(its_axes)}, and the value that it describes has {list(parts or ())}"
        )
    return trees.assemble(
        ev,
        type(node),
        {k: _map_with_axes(ev, function, x, its_axes[k], role) for k, x in parts.items()},
    )


@dataclass(frozen=True)
class _Vmap(Recipe):
    in_axes: Any
    out_axes: Any

    def apply(
        self, ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        return _Mapping(ev, self, function, tuple(args), kwargs).run()


class _Mapping:
    def __init__(
        self,
        ev: Evaluator,
        recipe: _Vmap,
        function: Any,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        self.ev, self.recipe, self.function, self.args, self.kwargs = (
            ev,
            recipe,
            function,
            args,
            kwargs,
        )
        self.batches: list[Array] = []
        self.example: Any = None  # What one element returned.
        _map_with_axes(ev, self._note_batch, args, recipe.in_axes, "in_axes")
        sizes = {len(x) for x in self.batches}
        if len(sizes) != 1:
            raise ValueError(
                f"vmap needs arrays with one length along the mapped axes, and got lengths {sorted(sizes)}"
            )
        self.size = sizes.pop()

    def _note_batch(self, leaf: Any, axis: int) -> None:
        if leaf is not None:
            if not isinstance(leaf, Array) or not leaf.ndim:
                raise ValueError(
                    f"vmap cannot map over axis {axis} of a {kinds.type_of(leaf).__name__}; give it None in in_axes"
                )
            self.batches.append(np.moveaxis(leaf, normalize_axis_index(axis, leaf.ndim), 0))  # type: ignore[arg-type]

    def _element(self, parts: Iterator[Any]) -> tuple[Any, ...]:
        """Call the function on one element, and return the numbers and arrays in its result."""
        args = _map_with_axes(
            self.ev,
            lambda x, _: x if x is None else next(parts),
            self.args,
            self.recipe.in_axes,
            "in_axes",
        )
        leaves: list[Any] = []

        def collect(leaf: Any, *_: Any) -> Any:
            if trees.is_numeric(leaf):
                leaves.append(trees.like(leaf, atom(leaf)))
            return leaf

        self.example = trees.map_leaves(
            self.ev, collect, self.ev.call(self.function, args, self.kwargs)
        )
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
            rows = self.ev.call(prelude.tabulate, [self, self.size])
            stacks = [as_array(list(column)).atom for column in zip(*rows, strict=True)]
        remaining = iter(stacks)

        def placed(leaf: Any, axis: int | None) -> Any:
            if not trees.is_numeric(leaf):
                return leaf
            stack = next(remaining)
            if axis is None:
                return self._shared(stack)
            return new_array(move_axis(stack, 0, normalize_axis_index(axis, stack.ndim)))

        return _map_with_axes(self.ev, placed, self.example, self.recipe.out_axes, "out_axes")

    def _shared(self, stack: Atom) -> Any:
        rows = new_array(stack)
        if not np.all((rows == rows[0]) | (rows != rows)):
            raise ValueError("out_axes is None for a result that differs between the elements")
        return rows[0]

    def _at_once(self) -> list[Atom] | None:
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
