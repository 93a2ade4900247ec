"""Dense Jacobians: every basis direction, pushed or pulled as one batch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from wengert.errors import TraceError
from wengert.ir import ArrayType, Atom, current
from wengert.library.families import family_of
from wengert.library.values import new_array
from wengert.operators.recording import Recording, pull
from wengert.operators.trees import Tree
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import slice_along, static_size
from wengert.primitives.effects import fail_unless
from wengert.primitives.reductions import Extremum, any_of
from wengert.primitives.ruled import Use
from wengert.primitives.structure import broadcast, positions, reshape, transpose


def _dimension(types: Sequence[ArrayType]) -> int:
    """Over the reals, where a complex entry has two directions."""
    return sum(static_size(t.shape) * (2 if t.dtype.kind == "c" else 1) for t in types)


def _basis(types: Sequence[ArrayType]) -> list[Atom]:
    """For each leaf in turn: its unit vectors, and if it is complex, i times each of them."""
    total, start, directions = _dimension(types), 0, []
    for t in types:
        grid = (total, static_size(t.shape))
        offset = positions(grid, 0) - positions(grid, 1) - start
        units = el.convert(el.equal(offset, 0), t.dtype)
        if t.dtype.kind == "c":
            units = el.select(el.equal(offset, static_size(t.shape)), 1j, units)
        directions.append(reshape(units, (total, *t.shape)))
        start += _dimension([t])
    return directions


def _split(batched: Atom, types: Sequence[ArrayType]) -> list[list[Atom]]:
    """A result for the whole basis, as one (or for a complex leaf, two) for each leaf."""
    start, blocks = 0, []
    for t in types:
        starts = [start, start + static_size(t.shape)] if t.dtype.kind == "c" else [start]
        shape = (*t.shape, *batched.shape[1:])
        blocks.append(
            [reshape(slice_along(batched, 0, k, static_size(t.shape)), shape) for k in starts]
        )
        start += _dimension([t])
    return blocks


def combined(parts: list[Atom]) -> Atom:
    """One matrix from the responses to 1 and to i."""
    if len(parts) == 1:
        return parts[0]
    to_one, to_i = parts
    if not to_one.is_complex:
        return el.make_complex(to_one, to_i)
    if to_one.type.size:
        _require_holomorphic(to_one, to_i)
    return to_one


def _require_holomorphic(to_one: Atom, to_i: Atom) -> None:
    """The Cauchy-Riemann equations: the response to i is i times the response to 1.

    Each entry is judged by its own size, or a large one would hide a small one that fails.
    Only the rounding of entries that cancel to nothing is judged by the largest.
    """
    size = el.absolute(to_one)
    eps = float(np.finfo(size.dtype).eps)
    largest = Extremum(tuple(range(size.ndim)), True)(el.select(size < math.inf, size, 0.0))
    tolerance = size * math.sqrt(eps) + broadcast(largest * (256 * eps), size.shape)
    error = TraceError(
        "this function has no complex Jacobian",
        current.location,
        cause="it is not holomorphic, so no one complex matrix holds its derivative",
        fix="use pushforward, pullback or hvp, or pass the real and imaginary parts separately",
    )
    fails = any_of(el.absolute(to_i - to_one * 1j) > tolerance)
    fail_unless(~fails, "the function is holomorphic", error)


def _by_columns(recording: Recording) -> list[list[Atom]]:
    """For each leaf of `y`, a block for each leaf of `x`."""
    xs = recording.x.types

    def block(x: ArrayType, responses: list[Atom]) -> Atom:
        matrix, ndim = combined(responses), len(x.shape)
        return transpose(matrix, [*range(ndim, matrix.ndim), *range(ndim)])

    pushed = recording.push(_basis(xs), _dimension(xs))
    return [list(map(block, xs, _split(columns, xs))) for columns in pushed]


def _by_rows(recording: Recording) -> list[list[Atom]]:
    """The same, in reverse mode."""
    ys = recording.y.types

    def block(responses: list[Atom]) -> Atom:
        # Pulling gives Jᴴ. Only a holomorphic block is conjugated back: the rest are gradients.
        matrix = combined(responses)
        return el.conj(matrix) if len(responses) == 2 and responses[0].is_complex else matrix

    pulled = pull(recording.ev, recording.adjoint(), _basis(ys), _dimension(ys))
    for_each_x = [_split(rows, ys) for rows in pulled]
    return [[block(responses[k]) for responses in for_each_x] for k in range(len(ys))]


def jacobian(recording: Recording, mode: str, dtype_of_result: bool = False) -> Any:
    """Shaped like `y`, with something shaped like `x` at each leaf."""
    xs, ys = recording.x.types, recording.y.types
    is_forward = mode == "forward" or (mode == "auto" and _dimension(xs) <= _dimension(ys))
    if mode == "auto" and not recording.allows(Use.PUSH if is_forward else Use.PULL):
        is_forward = not is_forward
    blocks = _by_columns(recording) if is_forward else _by_rows(recording)

    def presented(block: Atom, x: Tree, y: Tree) -> Any:
        """A sparse leaf stays sparse against a scalar. No sparse class has more axes than two."""
        assert x.type is not None and y.type is not None
        dtype = y.type.dtype if dtype_of_result else x.type.dtype
        block = el.convert(
            block, np.result_type(dtype, np.complex64) if block.is_complex else dtype
        )
        if not y.type.shape or (x.frame is None and y.frame is None):
            return block
        if not x.type.shape:
            return y.build(recording.ev, iter([block]))
        for leaf, axis in ((x, block.ndim - 1), (y, 0)):
            if family := family_of(leaf.kind):
                block = family.scattered(leaf.frame, block, axis)
        return new_array(block)

    return recording.like_y(
        recording.like_x(presented(block, x, y) for block, x in zip(row, recording.x.leaves))
        for row, y in zip(blocks, recording.y.leaves)
    )
