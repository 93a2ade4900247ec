"""A function of trees as a function of arrays. A skeleton is a tree with its arrays taken out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from wengert.capture import kinds
from wengert.capture.evaluator import Evaluator
from wengert.ir import ArrayType
from wengert.library.operands import atom
from wengert.library.values import new_array
from wengert.operators import trees
from wengert.operators.base import Captured
from wengert.operators.engines.spaces import replaced
from wengert.operators.preparation import prepare


class _Slot(kinds.Constant):
    """Where an array was."""


_SLOT = _Slot()


def taken_apart(tree: Any, array_type: type) -> tuple[list[Any], Any]:
    """The arrays of one type in a tree, and its skeleton."""
    arrays: list[Any] = []

    def take(leaf: Any) -> Any:
        if not isinstance(leaf, array_type):
            return leaf
        arrays.append(leaf)
        return _SLOT

    return arrays, replaced(tree, take)


def filled(skeleton: Any, arrays: Iterable[Any]) -> Any:
    rest = iter(arrays)
    return replaced(skeleton, lambda leaf: next(rest) if isinstance(leaf, _Slot) else leaf)


def _replaced(ev: Evaluator, node: Any, change: Callable[[Any], Any]) -> Any:
    """`replaced`, for traced values."""
    if (parts := trees.children(ev, node)) is None:
        return change(node)
    new = {key: _replaced(ev, part, change) for key, part in parts.items()}
    if all(new[key] is parts[key] for key in parts):
        return node
    return trees.copy_with(ev, node, new, lambda attribute, _: attribute)


class Flattened(Captured):
    """From arrays and the skeleton of `(args, kwargs)`, to arrays and that of the result."""

    def __capture__(self, ev: Evaluator, /, *args: Any, **kwargs: Any) -> Any:
        (arrays, skeleton), results = args, []
        given = map(trees.copied, arrays)  # The function may write to them.

        def take(leaf: Any) -> Any:
            if trees.is_numeric(leaf):
                results.append(new_array(atom(leaf)))
            elif not trees.is_inert(leaf):
                raise TypeError(
                    f"the function returns {trees.describe(leaf)}, and must return numbers and "
                    "dense arrays, alone or in tuples, lists, dicts and dataclasses"
                )
            return _SLOT if trees.is_numeric(leaf) else leaf

        own, keywords = _replaced(
            ev, skeleton, lambda x: next(given) if isinstance(x, _Slot) else x
        )
        result = super().__capture__(ev, *own, **ev.heap.contents(keywords))
        rest = _replaced(ev, result, take)
        return tuple(results), rest


class _Watched(Captured):
    """It notes what a flattened function returns while that is traced."""

    found: Any = None

    def __capture__(self, ev: Evaluator, /, *args: Any, **kwargs: Any) -> None:
        arrays, skeleton = super().__capture__(ev, *args)
        self.found = [ArrayType(x.shape, x.dtype) for x in arrays], skeleton


def outline(
    function: Callable[..., Any], types: Sequence[ArrayType], skeleton: Any
) -> tuple[list[ArrayType], Any]:
    """The types and the skeleton of a flattened function's results. It runs only if it must."""
    samples, watched = tuple(map(_sample, types)), _Watched(function)
    prepared = prepare(watched, samples, skeleton, backend="numpy")
    if watched.found is None:
        prepared(samples, skeleton)
    return watched.found  # type: ignore[no-any-return]


def _sample(t: ArrayType) -> Any:
    """Valid for most functions: indices are 0, and square matrices are positive definite."""
    shape: Any = t.shape
    if t.dtype.kind not in "fc":
        return np.zeros(shape, t.dtype)
    is_square = len(shape) > 1 and shape[-1] == shape[-2]
    return np.full(shape, 0.5 + 0.25 * np.eye(shape[-1]) if is_square else 0.5, t.dtype)
