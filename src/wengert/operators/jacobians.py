"""Dense Jacobians: every basis direction, pushed or pulled as one batch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from wengert.errors import TraceError
from wengert.ir import ArrayType, Atom, current
from wengert.operators.recording import Recording, pull
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import slice_along, static
from wengert.primitives.effects import fail_unless
from wengert.primitives.reductions import Extremum, any_of
from wengert.primitives.structure import broadcast, positions, reshape, transpose


def _size(t: ArrayType) -> int:
    return math.prod(map(static, t.shape))


def _dimension(types: Sequence[ArrayType]) -> int:
    """Over the reals, where a complex entry has two directions."""
    return sum(_size(t) * (2 if t.dtype.kind == "c" else 1) for t in types)


def _basis(types: Sequence[ArrayType]) -> list[Atom]:
    """For each leaf in turn: its unit vectors, and if it is complex, i times each of them."""
    total, start, directions = _dimension(types), 0, []
    for t in types:
        grid = (total, _size(t))
        offset = positions(grid, 0) - positions(grid, 1) - start
        units = el.convert(el.equal(offset, 0), t.dtype)
        if t.dtype.kind == "c":
            units = el.select(el.equal(offset, _size(t)), 1j, units)
        directions.append(reshape(units, (total, *t.shape)))
        start += _dimension([t])
    return directions


def _split(batched: Atom, types: Sequence[ArrayType]) -> list[list[Atom]]:
    """A result for the whole basis, as one (or for a complex leaf, two) for each leaf."""
    start, blocks = 0, []
    for t in types:
        starts = (
            range(start, start + _dimension([t]), _size(t))
            if _size(t)
            else [0] * (1 + (t.dtype.kind == "c"))
        )
        blocks.append(
            [
                reshape(slice_along(batched, 0, k, _size(t)), (*t.shape, *batched.shape[1:]))
                for k in starts
            ]
        )
        start += _dimension([t])
    return blocks


def _combined(parts: list[Atom]) -> Atom:
    """One matrix from the responses to 1 and to i."""
    if len(parts) == 1:
        return parts[0]
    to_one, to_i = parts
    if not to_one.is_complex:
        return el.make_complex(to_one, to_i)
    if to_one.type.size:
        size = Extremum(tuple(range(to_one.ndim)), True)(el.absolute(to_one))
        tolerance = broadcast(size * math.sqrt(np.finfo(size.dtype).eps), to_one.shape)
        error = TraceError(
            "this function has no complex Jacobian",
            current.location,
            cause="it is not holomorphic, so no one complex matrix holds its derivative",
            fix="use pushforward, pullback or hvp, or pass the real and imaginary parts separately",
        )
        fail_unless(
            ~any_of(el.absolute(to_i - to_one * 1j) > tolerance),
            "the function is holomorphic",
            error,
        )
    return to_one


def jacobian(recording: Recording, mode: str, dtype_of_result: bool = False) -> Any:
    """Shaped like `y`, with something shaped like `x` at each leaf."""
    ev, xs, ys = recording.ev, recording.x.types, recording.y.types
    if mode == "forward" or (mode == "auto" and _dimension(xs) <= _dimension(ys)):
        columns = recording.push(_basis(xs), _dimension(xs))
        blocks = [
            [
                transpose(block, [*range(len(x.shape), block.ndim), *range(len(x.shape))])
                for x, block in zip(xs, map(_combined, _split(column, xs)))
            ]
            for column in columns
        ]
    else:
        rows = [
            _split(row, ys) for row in pull(ev, recording.adjoint(), _basis(ys), _dimension(ys))
        ]
        # Pulling gives Jᴴ. Only a holomorphic block is conjugated back: the rest are gradients.
        blocks = [
            [
                el.conj(_combined(row[k]))
                if y.dtype.kind == x.dtype.kind == "c"
                else _combined(row[k])
                for x, row in zip(xs, rows)
            ]
            for k, y in enumerate(ys)
        ]

    def typed(block: Atom, x: ArrayType, y: ArrayType) -> Atom:
        dtype = y.dtype if dtype_of_result else x.dtype
        return el.convert(block, np.result_type(dtype, np.complex64) if block.is_complex else dtype)

    per_output = (
        recording.x.build(ev, (typed(b, x, y) for b, x in zip(row, xs)))
        for row, y in zip(blocks, ys)
    )
    return recording.y.build(ev, per_output)
