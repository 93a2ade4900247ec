"""Reading and writing by position or condition, diagonals, windows and grids."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from rule_checks import Case, integers, normal, rule_test, uniform


def after(write):
    """The array after a function has written to a transposed copy of it."""

    def function(a, *rest):
        a = a.copy().T
        write(a, *rest)
        return a

    return function


def put_in_every_mode(a, i, v):
    np.put(a, i, v, mode="wrap")
    a.put(i[:2] + 1, v[0], mode="clip")
    a.put([0, -1], v)


def by_masks(a, v):
    np.putmask(a, a > 0.3, v)
    np.place(a, a < -0.3, v)


def through_flat(a, v):
    a.flat[::2] = v
    a.flat[[1, 1, -1]] = v[::-1]
    a.flat[3] += a.flat[0] * sum(x * x for x in a.flat)


def diagonals_filled(a, v):
    np.fill_diagonal(a, v)
    np.fill_diagonal(a[:, :2], 2 * v, wrap=True)


CASES = [
    Case(
        "take",
        lambda a, i: (
            np.take(a, i, mode="wrap"),
            a.take(i, 1, mode="clip"),
            np.take(a, -1),
            a.take(1, 0),
        ),
        normal(2, 3),
        integers(-9, 9, 2, 2),
    ),
    Case(
        "take-along",
        lambda a, i: np.take_along_axis(a, i, 1),
        normal(2, 3, 2),
        integers(-3, 3, 2, 4, 1),
    ),
    Case("put", after(put_in_every_mode), normal(2, 3), integers(-9, 9, 4), normal(3)),
    Case(
        "put-along",
        after(lambda a, i, v: np.put_along_axis(a, i, v, 0)),
        normal(2, 3),
        integers(-3, 3, 2, 2),
        normal(2),
    ),
    Case("putmask-place", after(by_masks), normal(3, 3), normal(2)),
    Case("flat", after(through_flat), normal(2, 3), normal(2)),
    Case(
        "flat-read",
        lambda a, i: (a.T.flat[i], a.flat[1:4], np.array(a.T.flat), len(a.flat)),
        normal(2, 3),
        integers(-6, 6, 2, 2),
    ),
    Case(
        "compress",
        lambda a: (
            np.compress([0, 1], a, 1),
            a.compress(a[0] > 0, 1).sum(1),
            np.extract(a > 0, a).sum(),
        ),
        normal(2, 3),
    ),
    Case(
        "choose",
        lambda i, a, t: (np.choose(i, [a, t, 2.0]), (i - 2).choose(a, mode="wrap")),
        integers(0, 3, 2, 3),
        normal(3),
        normal(),
    ),
    Case("choose-many", lambda i, a: np.choose(i, a), integers(0, 17, 3, 2), normal(17, 2)),
    Case("select", lambda a, t: np.select([a > 0.5, a > 0], [a * a, t], -a), normal(6), normal()),
    Case(
        "positions",
        lambda a: (np.flatnonzero(a > 0), np.argwhere(a > 0), (a > 0).nonzero()),
        normal(2, 3),
    ),
    Case(
        "unravel",
        lambda i: (
            np.unravel_index(i, (2, 3, 4)),
            np.unravel_index(i[0], (6, 4), "F"),
            np.ravel_multi_index((i, i - 9), (24, 5), ("raise", "wrap"), "F"),
        ),
        integers(0, 24, 3),
    ),
    Case("ix", lambda a, i: a[np.ix_(i, [True, False, True])], normal(2, 3), integers(0, 2, 3)),
    Case(
        "diagonal",
        lambda a: (
            np.diagonal(a, 1, 2, 0),
            a.diagonal(-1),
            np.linalg.diagonal(a),
            np.diag(a[0], 5),
            a.trace(1),
            np.linalg.trace(a),
        ),
        normal(3, 2, 4),
    ),
    Case(
        "diag",
        lambda v: (np.diag(v), np.diag(v, -1), np.diagflat(v[:, None], 2)),
        normal(3, dtype=complex),
    ),
    Case(
        "traced-offset", lambda a, k: (np.trace(a, k), np.tril(a, k)), normal(3, 4), integers(-4, 5)
    ),
    Case("triangles", lambda a: (np.tril(a), np.triu(a, 1), np.triu(a[0, 0], -1)), normal(2, 3, 4)),
    Case("fill-diagonal", after(diagonals_filled), normal(3, 6), normal(2)),
    Case(
        "windows",
        lambda a: (sliding_window_view(a, (2, 3)), sliding_window_view(a, (2, 2), (1, 1))),
        normal(3, 4),
    ),
    Case(
        "linspace",
        lambda a, t: (
            np.linspace(a, t, 4, axis=-1),
            np.linspace(0, t, 3, endpoint=False, retstep=True),
            np.linspace(t, 2, 1),
        ),
        normal(2),
        normal(),
    ),
    Case(
        "logspace",
        lambda a, t: (
            np.logspace(a, 1, 3, base=t),
            np.geomspace(-a, -t, 4),
            np.geomspace(t, 9, 2, False),
        ),
        uniform(1, 2, 2),
        uniform(2, 3),
    ),
    Case(
        "meshgrid",
        lambda a, b: (np.meshgrid(a, b, [1, 2]), np.meshgrid(a, b, indexing="ij", sparse=True)),
        normal(2),
        normal(3),
    ),
    Case(
        "logspace-bases", lambda b: np.logspace(0, [[1], [2]], 3, base=b, axis=1), uniform(1, 2, 2)
    ),
    Case(
        "memory-order",
        lambda a: [np.broadcast_to(b, (2, 3, 3)).ravel("K") for b in (a[0], a.T[::-1], a[:, :1])],
        normal(3, 3),
    ),
    Case(
        "spelled-out",
        lambda a: np.asarray(a, device="cpu").__rsub__(2).__imul__(a).__getitem__(1),
        normal(3),
    ),
    Case("vander", lambda a: (np.vander(a), np.vander(a, 2, increasing=True)), normal(4)),
    Case(
        "fromiter",
        lambda a: (np.fromiter((x * x for x in a), float), np.fromiter(a, complex, 2)),
        normal(3),
    ),
    Case(
        "complex-as-pairs",
        lambda z: (z.view(float), (2 * z.view(float)).view(complex)),
        normal(2, 2, dtype=complex),
    ),
]
test_rule = rule_test(CASES)
