"""`check_grads`: both modes against finite differences."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from wengert.capture import kinds
from wengert.capture.builtins import handles
from wengert.capture.evaluator import Evaluator
from wengert.operators import trees
from wengert.operators.at_a_point import jvp, vjp
from wengert.operators.signatures import parts_of, with_parts
from wengert.rules.differences import Vector, slopes
from wengert.rules.spaces import Space, is_sparse

Function = Callable[[list[Any]], Any]


def check_grads(
    f: Callable[..., Any],
    *args: Any,
    order: int = 1,
    modes: Sequence[str] = ("forward", "reverse"),
    rtol: float | None = None,
    atol: float = 0.0,
) -> None:
    """Raise AssertionError, with the worst entry, unless the derivatives match finite differences.

    All real and complex arguments are varied; integers only if there are no others. `rtol` is 1e-6
    in double precision and 1e-3 in single, and the error of the differences is allowed for.
    """
    if not isinstance(order, numbers.Integral) or order < 1:
        raise ValueError(f"order must be a positive integer, not {order!r}")
    if isinstance(modes, str) or not modes or set(modes) - {"forward", "reverse"}:
        raise ValueError(f"modes must be a tuple of 'forward' and 'reverse', not {modes!r}")
    if not dict(_named_leaves(args, "")):
        args = _mapped(args, lambda x: x * 1.0 if _is_of_kind(x, "iu") else x)
    if not (named := dict(_named_leaves(args, "args"))):
        raise TypeError("check_grads needs an argument that holds a real or complex number")

    def on_leaves(leaves: list[Any]) -> list[Any]:
        found = _leaves_of(f(*_with_leaves(args, leaves)))
        return [y.toarray() if k in made_dense else y for k, y in enumerate(found)]

    x = Space(named)
    results = dict(_named_leaves(f(*_with_leaves(args, x.split(x.point))), "y"))
    # A sparse result may store other entries a step away. In a small one, they are checked too.
    made_dense = tuple(
        k for k, y in enumerate(results.values()) if is_sparse(y) and math.prod(y.shape) <= 10_000
    )
    y = Space(dict(zip(results, on_leaves(x.split(x.point)))))
    if not y.leaves:
        raise TypeError("check_grads needs a function that returns a real or complex number")
    _Check(x, modes, rtol, atol).run(on_leaves, y, int(order), ())


def _is_of_kind(x: Any, dtypes: str) -> bool:
    is_numeric = kinds.is_number(x) or kinds.is_numeric_array(x) or is_sparse(x)
    return is_numeric and (x if is_sparse(x) else np.asarray(x)).dtype.kind in dtypes


def _mapped(tree: Any, change: Callable[[Any], Any]) -> Any:
    parts = parts_of(tree)
    if parts is None:
        return change(tree)
    return with_parts(tree, {key: _mapped(part, change) for key, part in parts.items()})


def _named_leaves(tree: Any, path: str) -> Iterator[tuple[str, Any]]:
    if (parts := parts_of(tree)) is not None:
        for key, part in parts.items():
            yield from _named_leaves(part, trees.path_to(path, tree, key))
    elif _is_of_kind(tree, "fc"):
        yield path, tree


def _leaves_of(tree: Any) -> list[Any]:
    return [leaf for _, leaf in _named_leaves(tree, "")]


def _with_leaves(tree: Any, leaves: list[Any]) -> Any:
    rest = iter(leaves)
    return _mapped(tree, lambda x: next(rest) if _is_of_kind(x, "fc") else x)


@handles(_leaves_of)
def _traced_leaves_of(ev: Evaluator, tree: Any) -> Any:
    def leaves(node: Any) -> list[Any]:
        if (parts := trees.children(ev, node)) is not None:
            return [leaf for part in parts.values() for leaf in leaves(part)]
        return [node] * len(trees.flatten(ev, node, "y", is_result=True, in_record=True)[1])

    return ev.heap.born(leaves(tree))


@handles(_with_leaves)
def _traced_with_leaves(ev: Evaluator, tree: Any, leaves: list[Any]) -> Any:
    vectors = [trees.flatten(ev, x, "x")[1][0] for x in ev.heap.contents(leaves)]
    return trees.with_leaves(ev, tree, iter(vectors), in_record=True)


class _Check:
    def __init__(self, x: Space, modes: Sequence[str], rtol: float | None, atol: float) -> None:
        self.x, self.modes, self.rtol, self.atol = x, modes, rtol, atol
        self.rng = np.random.default_rng(0)
        self.largest = 0.0  # Of the values and derivatives so far.

    def run(self, f: Function, y: Space, order: int, inner: tuple[str, ...]) -> None:
        """Check `f`, itself a derivative in the `inner` modes, and then its derivatives."""
        x, eps = self.x, max(self.x.eps, y.eps)
        if not (len(x.point) and len(y.point)):
            return
        size = max(abs(x.point).max(), 1)
        self.largest = max(
            self.largest, np.max(abs(y.point[np.isfinite(y.point)]), initial=0) / size
        )
        vs, by = x.directions(self.rng)
        expected, errors = np.stack([self._differences(f, y, v, eps) for v in vs], -1)
        for mode in self.modes:
            label = " over ".join([mode, *inner])
            if mode == "forward":
                pairs = [jvp(f, [x.split(x.point)], [x.split(v)]) for v in vs]
                self._compare_values(pairs[0][0], y, label, eps)
                found = np.transpose([y.joined(dy) for _, dy in pairs])
                self._compare(found, expected, errors, eps, label, y.describe, by)
            else:
                ws, of = y.directions(self.rng, np.isfinite(y.point))
                value, pull = vjp(f, x.split(x.point))
                self._compare_values(value, y, label, eps)
                rows = np.array([x.joined(pull(y.split(w))[0]) for w in ws])
                found, combined = _product(vs, rows.T).T, _product(ws, expected)
                bounds = _product(abs(ws), errors) + 4 * eps * _product(abs(vs), abs(rows.T)).T
                self._compare(found, combined, bounds, eps, label, of.__getitem__, by)
        for mode in self.modes if order > 1 else ():
            source, target = (x, y) if mode == "forward" else (y, x)
            direction = source.split(self.rng.normal(size=len(source.point)))
            derivative = _along(f, direction, mode)
            names = (f"the {mode} derivative at {path}" for path in target.leaves)
            space = Space(dict(zip(names, derivative(x.split(x.point)))))
            self.run(derivative, space, order - 1, (mode, *inner))

    def _differences(self, f: Function, y: Space, v: Vector, eps: float) -> list[Vector]:
        """Slopes and their errors. A value that is not finite has no slope to check."""
        x = self.x
        sizes = abs(x.point[v != 0] / v[v != 0])
        size = float(sizes.max()) or 1.0
        found, errors = slopes(lambda t: y.joined(f(x.split(x.point + t * v))), y.point, size, eps)
        # Along a random direction, any one entry may have left the domain.
        counts = np.isfinite(y.point) & (np.isfinite(found) | (len(sizes) == 1))
        return [np.where(counts, found, 0), np.where(counts, errors, np.inf)]

    def _compare_values(self, value: list[Any], y: Space, label: str, eps: float) -> None:
        """A rule gives the value too."""
        shapes = [list(map(np.shape, leaves)) for leaves in (value, y.leaves.values())]
        if shapes[0] != shapes[1]:
            raise AssertionError(
                f"{label} mode gives a value of shapes {shapes[0]}, not {shapes[1]}"
            )
        found, finite = y.joined(value), abs(y.point[np.isfinite(y.point)])
        rtol = max(self.rtol or 0, eps ** (1 / 3))
        atol = self.atol + rtol * finite.max(initial=rtol)
        if (bad := np.flatnonzero(~np.isclose(found, y.point, rtol, atol, equal_nan=True))).size:
            raise AssertionError(
                f"{label} mode gives {found[bad[0]]:.10g} for {y.describe(bad[0])}, "
                f"and a plain call gives {y.point[bad[0]]:.10g}"
            )

    def _compare(
        self,
        found: Vector,
        expected: Vector,
        errors: Vector,
        eps: float,
        label: str,
        of: Callable[[int], str],
        by: Sequence[str],
    ) -> None:
        rtol = self.rtol if self.rtol is not None else 1e-6 if eps < 1e-10 else 1e-3
        # An entry holds the rounding error of its row. One that seems to be 0 may hold anyone's.
        in_row = np.max(abs(expected), 1, initial=0, where=np.isfinite(expected), keepdims=True)
        self.largest = max(self.largest, in_row.max())
        others = np.where(abs(expected) > errors, in_row, self.largest)
        allowed = self.atol + rtol * abs(expected) + errors + 16 * eps * others
        with np.errstate(all="ignore"):
            is_moot = (found == expected) | (np.isinf(errors) & np.isfinite(expected))
            excess = np.where(is_moot, 0, abs(found - expected) / allowed)
        excess = np.where(np.isnan(excess), np.inf, excess)
        if excess.size and excess.max() > 1:
            i, j = map(int, np.unravel_index(excess.argmax(), excess.shape))
            raise AssertionError(
                f"{label} mode disagrees with finite differences in {np.sum(excess > 1)} of "
                f"{excess.size} entries. The worst is the derivative of {of(i)} by {by[j]}: "
                f"it is {found[i, j]:.10g}, and differences give {expected[i, j]:.10g}"
            )


def _product(weights: Vector, matrix: Vector) -> Vector:
    """`weights @ matrix`, where a weight of 0 drops a row whatever it holds."""
    return np.array([w[w != 0] @ matrix[w != 0] for w in weights]).reshape(-1, matrix.shape[1])


def _along(f: Function, direction: list[Any], mode: str) -> Function:
    if mode == "forward":
        return lambda leaves: jvp(f, [leaves], [direction])[1]
    return lambda leaves: vjp(f, leaves)[1](direction)[0]
