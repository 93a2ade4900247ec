"""Each kind of colouring against its definition, checked by brute force on dense matrices."""

import functools
import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from wengert.primitives.patterns import Pattern
from wengert.sparsity import greedy, kernels
from wengert.sparsity.colouring import colour_hessian, colour_jacobian


def is_alone(line, colours, k):
    """Whether the product for the colour of entry `k` of a row or column yields that entry."""
    return colours[k] >= 0 and np.count_nonzero(line & (colours == colours[k])) == 1


def is_column_colouring(entries, colours):
    return all(is_alone(entries[i], colours, j) for i, j in np.argwhere(entries))


def is_row_colouring(entries, colours):
    return is_column_colouring(entries.T, colours)


def is_two_sided_colouring(entries, columns, rows):
    return all(
        is_alone(entries[i], columns, j) or is_alone(entries[:, j], rows, i)
        for i, j in np.argwhere(entries)
    )


def is_symmetric_colouring(entries, colours):
    """A star colouring is one. So is one in which columns that yield nothing have no colour."""
    return is_two_sided_colouring(entries, colours, colours)


def is_star_colouring(edges, colours):
    """Neighbours differ, and no path of four vertices has only two colours."""
    for b, c in np.argwhere(edges):
        paths = itertools.product(np.flatnonzero(edges[b]), [b], [c], np.flatnonzero(edges[c]))
        if colours[b] == colours[c] or any(
            len(set(path)) == 4 and len(set(colours[list(path)])) == 2 for path in paths
        ):
            return False
    return True


def band(n, width=1):
    return abs(np.subtract.outer(np.arange(n), np.arange(n))) <= width


def grid(*extents):
    return functools.reduce(sparse.kronsum, [band(n) * 1.0 for n in extents]).toarray() != 0


def with_borders(entries, rows, columns):
    entries[:rows] = entries[:, :columns] = True
    return entries


def scattered(m, n, share, seed=0):
    return np.random.default_rng(seed).random((m, n)) < share


def pattern_of(entries):
    return Pattern(entries.shape, *entries.nonzero())


def check_recovery(values, found):
    pushed = [values @ (found.columns == c) for c in range(found.forward)]
    pulled = [(found.rows == c) @ values for c in range(found.reverse)]
    assert_array_equal(np.concatenate([[], *pushed, *pulled])[found.sources], values[values != 0])


def check_jacobian(entries):
    modes = ("forward", "reverse", "auto")
    by_columns, by_rows, best = found = [colour_jacobian(pattern_of(entries), m) for m in modes]
    assert is_column_colouring(entries, by_columns.columns) and not by_columns.reverse
    assert is_row_colouring(entries, by_rows.rows) and not by_rows.forward
    assert is_two_sided_colouring(entries, best.columns, best.rows)
    for colouring in found:
        check_recovery(entries * (1 + np.arange(entries.size).reshape(entries.shape)), colouring)
    return by_columns.forward, by_rows.reverse, (best.forward, best.reverse)


def check_hessian(entries):
    found = colour_hessian(pattern_of(entries))
    assert is_symmetric_colouring(entries, found.columns)
    values = 1 + np.arange(entries.size).reshape(entries.shape)
    check_recovery(entries * np.maximum(values, values.T), found)
    return found.forward


def test_the_checkers_refuse_bad_colourings():
    path, none = band(4), np.full(4, -1)
    edges, alternating, third = path ^ band(4, 0), np.arange(4) % 2, np.arange(4) % 3
    for is_valid in (is_column_colouring, is_row_colouring, is_symmetric_colouring):
        assert is_valid(path, third)
        assert not is_valid(path, alternating) and not is_valid(path, none)
    assert is_two_sided_colouring(path, none, third)
    assert not is_two_sided_colouring(path, alternating, alternating)
    assert is_star_colouring(edges, third) and not is_star_colouring(edges, alternating)
    assert not is_star_colouring(edges, np.array([0, 0, 1, 2]))


# One side alone needs a colour for each entry of its longest line, so these cannot be beaten.
@pytest.mark.parametrize(
    ("entries", "counts"),
    [
        pytest.param(np.zeros((0, 3), bool), (0, 0, (0, 0)), id="no rows"),
        pytest.param(np.zeros((2, 3), bool), (0, 0, (0, 0)), id="no entries"),
        pytest.param(band(30, 2), (5, 5, (5, 0)), id="band"),
        pytest.param(np.ones((2, 70), bool), (70, 2, (0, 2)), id="wide"),
        pytest.param(grid(12, 12), (5, 5, (5, 0)), id="grid"),
        pytest.param(grid(7, 7, 7), (7, 7, (7, 0)), id="cube"),
        pytest.param(with_borders(band(80, 0), 1, 1), (80, 80, (2, 1)), id="arrowhead"),
        pytest.param(with_borders(band(80), 2, 2), (80, 80, (5, 2)), id="bordered band"),
    ],
)
def test_jacobians_with_known_counts(entries, counts):
    assert check_jacobian(entries) == counts


@pytest.mark.parametrize(
    ("entries", "count"),
    [
        pytest.param(np.zeros((0, 0), bool), 0, id="empty"),
        pytest.param(np.zeros((3, 3), bool), 0, id="no entries"),
        pytest.param(band(30, 0), 1, id="diagonal"),
        pytest.param(band(30), 3, id="band"),
        pytest.param(grid(12, 12), 5, id="grid"),
        pytest.param(with_borders(band(80, 0), 1, 1), 2, id="arrowhead"),
        pytest.param(np.ones((64, 64), bool), 64, id="dense"),
    ],
)
def test_hessians_with_known_counts(entries, count):
    assert check_hessian(entries) == count


@pytest.mark.parametrize("seed", range(12))
def test_random_patterns(seed):
    rng = np.random.default_rng(seed)
    (m, n), share = rng.integers(1, 40, 2), rng.uniform(0.02, 0.3)
    check_jacobian(with_borders(scattered(m, n, share, seed), *rng.integers(0, 3, 2)))
    square = with_borders(scattered(n, n, share / 2, seed), seed % 3, 0)
    check_hessian(square | square.T)


def test_compiled_kernels_and_more_colours_than_a_word(monkeypatch):
    monkeypatch.setattr(kernels, "_LEAST_COMPILED", 0)
    assert check_jacobian(scattered(90, 150, 0.2))[0] > greedy.WORD
    check_jacobian(scattered(150, 150, 0.02))
    square = scattered(150, 150, 0.25)
    assert check_hessian(square | square.T) > greedy.WORD


@pytest.mark.parametrize("seed", range(6))
def test_greedy_star_colouring(seed):
    edges = np.triu(scattered(25, 25, 0.05 * (1 + seed), seed), 1)
    graph, order = sparse.csc_array(edges | edges.T), np.random.default_rng(seed).permutation(25)
    colours = greedy.star_fit(graph.indptr, graph.indices, order, np.array(25), 1)
    assert colours.min() == 0 and is_star_colouring(graph.toarray(), colours)


def test_bad_requests():
    with pytest.raises(ValueError, match="mode must be"):
        colour_jacobian(pattern_of(band(3)), "both")
    with pytest.raises(ValueError, match="not symmetric"):
        colour_hessian(pattern_of(np.tri(3)))
