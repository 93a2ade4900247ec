"""Colourings of stencils, which greedy orders miss: 7 colours rather than 12 in three dimensions.

On a grid, the colour `a . x mod p` of the point `x` is valid if `a . d` is not a multiple of `p`
for any step `d` between two columns of a row. The grid is guessed from a sample of the rows. What
is found is only an order for the greedy colouring, so a wrong guess is never a wrong colouring.
"""

from collections.abc import Iterator

import numpy as np

from wengert.primitives.patterns import Indices

_SAMPLE = 1000  # Rows.
_COMMON = 0.25  # The share of them that has a step, if it belongs to the stencil.
_MOST_FORMS = 0.5  # The share of them that may differ by more than a shift.
_LONGEST_ROW = 40
_MOST_GAPS = 600  # With more different distances between a row's columns, it is no stencil.
_MOST_COLOURS = 64
_MOST_STEPS = 200  # So few colours seldom avoid more, and the search would take seconds.
_MOST_GRIDS = 3
_LEAST_EXTENT = 5  # A stride that is a smaller multiple of another is a few steps along its axis.
_BEAM = 300  # Partial choices of `a` that are kept.


def lattice_colours(starts: Indices, columns: Indices, width: int, most: int) -> Iterator[Indices]:
    """Guesses with at most `most` colours, for a matrix by rows that has `width` columns."""
    left, right, owners = _pairs(starts, columns)
    # A stencil's rows are shifts of a few. Rows with other gaps have other sums of their roots.
    forms = np.bincount(owners, np.sqrt(right - left))
    if len(np.unique(forms)) > _MOST_FORMS * (rows := len(forms)):
        return
    gaps, counts = np.unique(right - left, return_counts=True)
    is_common = counts >= _COMMON * rows
    if len(gaps) > _MOST_GAPS or not is_common.any():
        return
    strides = gaps[is_common & (width % gaps == 0) & (gaps > 1)]
    for grid in _grids([1], strides.tolist())[:_MOST_GRIDS]:
        steps, counts = _distinct(_points(right, grid, width) - _points(left, grid, width))
        # The rare steps wrap round a periodic grid. Ignoring them leaves a seam to be mended.
        common, limit = steps[counts >= _COMMON * rows], min(most, _MOST_COLOURS)
        for wanted in [steps, common] if len(common) < len(steps) else [steps]:
            if len(wanted) > _MOST_STEPS:
                continue
            for p in range(np.diff(starts).max(), limit + 1):
                if (a := _multipliers(wanted, p)) is not None:
                    yield _points(np.arange(width), grid, width) @ a % p
                    limit = p - 1
                    break


def _pairs(starts: Indices, columns: Indices) -> tuple[Indices, Indices, Indices]:
    """The pairs of columns in some rows, among them the first and last, and whose each is."""
    lengths = np.diff(starts)
    rows = np.flatnonzero((lengths > 1) & (lengths <= _LONGEST_ROW))
    if len(rows) > _SAMPLE:  # An even spacing could fall in step with the grid.
        rows = np.r_[rows[0], np.random.default_rng(0).choice(rows, _SAMPLE), rows[-1]]
    first, second = np.triu_indices(lengths[rows].max(initial=0), 1)
    row, pair = np.nonzero(second < lengths[rows, None])
    at = starts[rows[row]]
    return columns[at + first[pair]], columns[at + second[pair]], row


def _grids(grid: list[int], strides: list[int]) -> list[list[int]]:
    """The ways to go on from `grid` with strides that each divide the next, and skip none."""

    def follows(stride: int, last: int) -> bool:
        return stride % last == 0 and stride >= (_LEAST_EXTENT * last if last > 1 else 2)

    later = [s for s in strides if follows(s, grid[-1])]
    nearest = [s for s in later if not any(follows(s, other) for other in later)]
    return [found for s in nearest for found in _grids([*grid, s], later)] or [grid]


def _points(columns: Indices, grid: list[int], width: int) -> Indices:
    return np.asarray(columns[:, None] % np.array([*grid[1:], width]) // np.array(grid))


def _distinct(steps: Indices) -> tuple[Indices, Indices]:
    """As `np.unique(steps, axis=0, return_counts=True)`, which sorts records slowly."""
    reach = np.abs(steps).max(axis=0)
    keys = np.ravel_multi_index((steps + reach).T, 2 * reach + 1)
    distinct, counts = np.unique(keys, return_counts=True)
    return np.transpose(np.unravel_index(distinct, 2 * reach + 1)) - reach, counts


def _multipliers(steps: Indices, p: int) -> Indices | None:
    """An `a` with `steps @ a` nowhere a multiple of `p`, chosen axis by axis."""
    chosen = np.zeros((1, 0), np.int64)
    for axis in range(steps.shape[1]):
        # Any multiple of `a` that is coprime to `p` does as well, so the first can divide `p`.
        options = [k for k in range(p) if axis or k == 0 or p % k == 0]
        chosen = np.c_[chosen.repeat(len(options), axis=0), np.tile(options, len(chosen))]
        settled = steps[(steps[:, axis] != 0) & ~steps[:, axis + 1 :].any(axis=1), : axis + 1]
        for step in settled:
            chosen = chosen[chosen @ step % p != 0]
        if not len(chosen):
            return None
        chosen = chosen[:: -(-len(chosen) // _BEAM)]
    return np.asarray(chosen[0])
