"""Joining, splitting and rearranging."""

import numpy as np
import pytest
from rule_checks import Case, integers, normal, rule_test

import wengert as wg


def stack_into(a, b):
    out = np.zeros((3, 2))
    np.stack([a, b], axis=1, out=out)
    return out


def trajectory(x, steps):
    rows = []
    for _ in range(steps):
        x = np.sin(x) + 0.1
        rows.append(x)
    return np.stack(rows, 1), np.concatenate(rows), np.vstack([x, *rows]), np.column_stack(rows)


def padded(*modes):
    return lambda a: [np.pad(a, ((1, 2), (5, 0)), mode) for mode in modes]


CASES = [
    Case(
        "concatenate",
        lambda a, b: (np.concatenate([a, b, a], -1), np.concatenate((a, b, 1.5), axis=None)),
        normal(2, 3, dtype=np.float32),
        normal(2, 1, dtype=np.float32),
    ),
    Case(
        "join-an-array",
        lambda a: (np.concatenate(a, 1), np.hstack(a), np.stack(a, 2)),
        normal(2, 3, 2),
    ),
    Case(
        "join-masked",
        lambda a: np.concatenate([a[a > 0], a[:2], a[a < 0]]).cumsum().sum(),
        normal(6),
    ),
    Case(
        "join-traced-cut", lambda a, k: np.concatenate([a[k:], a[:k]]), normal(5), integers(-6, 7)
    ),
    Case(
        "stack-promotes",
        lambda a, z: np.stack([a, z, [1, 2]], -1),
        normal(2),
        normal(2, dtype=complex),
    ),
    Case("stack-out", stack_into, normal(3), normal(3)),
    Case("rows-of-a-loop", lambda x: trajectory(x, 12), normal(2)),
    Case(
        "stack-family",
        lambda a, v: (
            np.hstack([v, 1.0, v[0]]),
            np.hstack([a, a]),
            np.vstack([a, v]),
            np.dstack([a, a]),
            np.dstack([v, v]),
            np.column_stack([v, a.T]),
        ),
        normal(2, 3),
        normal(3),
    ),
    Case("block", lambda a, v: np.block([[a, v[:, None]], [v, 1]]), normal(2, 2), normal(2)),
    Case(
        "append",
        lambda a, t: (np.append(a, t), np.append(a, a[:1], axis=0)),
        normal(2, 3),
        normal(),
    ),
    Case(
        "index-tricks",
        lambda a, t: (np.r_[0, a, t, 1:3, 0:t:3j], np.c_[a, np.outer(a, a)], np.r_["0,2", a, a]),
        normal(3),
        normal(),
    ),
    Case(
        "split",
        lambda a: (
            np.split(a, 2),
            np.array_split(a, 2, -1),
            np.hsplit(a, [2, 1]),
            np.vsplit(a, [1]),
        ),
        normal(4, 3),
    ),
    Case(
        "unstack",
        lambda a: (np.unstack(a, axis=1), np.dsplit(a, 2), np.unstack(a[0, 0])),
        normal(1, 2, 2),
    ),
    Case(
        "more-axes",
        lambda v, t: (
            np.atleast_1d(t),
            np.atleast_2d(v, t),
            np.atleast_3d(v),
            np.broadcast_arrays(v, v[:, None], t),
        ),
        normal(2),
        normal(),
    ),
    Case(
        "flips",
        lambda a: (
            np.flip(a),
            np.flip(a, (0, 2)),
            np.fliplr(a),
            np.flipud(a),
            np.rollaxis(a, 2, 1),
            np.rollaxis(a, 0, 3),
        ),
        normal(2, 3, 2),
    ),
    Case("rot90", lambda a: [np.rot90(a, k, (2, 1)) for k in range(-1, 3)], normal(1, 2, 3)),
    Case(
        "roll",
        lambda a: (np.roll(a, 4), np.roll(a, (1, -4), (0, 1)), np.roll(a, (1, 1), 1)),
        normal(2, 3),
    ),
    Case("roll-traced", lambda a, k: np.roll(a, k, 1), normal(2, 3), integers(-9, 9)),
    Case(
        "tile",
        lambda a: (np.tile(a, 2), np.tile(a, (2, 1, 2)), np.tile(a[0, 0], 3), np.tile(a, 0)),
        normal(2, 3),
    ),
    Case(
        "repeat",
        lambda a: (np.repeat(a, 2), a.repeat([2, 0, 1], 1), a.repeat([2], 0)),
        normal(2, 3),
    ),
    Case(
        "repeat-traced",
        lambda a, n: np.repeat(a, n, 0).cumsum(0).sum(0),
        normal(4, 2),
        integers(0, 3, 4),
    ),
    Case("resize", lambda a: (np.resize(a, (3, 5)), np.resize(a, 4)), normal(2, 3)),
    Case(
        "pad-constant",
        lambda a, t: (np.pad(a, 1), np.pad(a, (0, 2), constant_values=((t, 1), (2, -t)))),
        normal(2, 3),
        normal(),
    ),
    Case("pad-interpreted", padded("mean", "linear_ramp"), normal(2, 2)),
    Case("pad-copies", padded("edge", "wrap", "reflect", "symmetric"), normal(3, 3)),
    Case(
        "delete",
        lambda a: (
            np.delete(a, -2),
            np.delete(a, [0, 2, 0], 1),
            np.delete(a, np.s_[::2], 1),
            np.delete(a, [], 0),
        ),
        normal(2, 3),
    ),
    Case(
        "delete-traced",
        lambda a, k: (np.delete(a, k), np.delete(a, a > 0).sum()),
        normal(4),
        integers(-4, 4),
    ),
    Case(
        "insert",
        lambda a, v: (
            np.insert(a, 1, v, 1),
            np.insert(a, [1], v, 1),
            np.insert(a, [3, 0, 3, -1], 7.0, 1),
            np.insert(a, np.s_[1:3], v),
        ),
        normal(2, 3),
        normal(2),
    ),
    Case(
        "insert-traced",
        lambda a, v, k: (np.insert(a, k, v), np.insert(a, k[0], v)),
        normal(4),
        normal(3),
        integers(-4, 5, 3),
    ),
]
test_rule = rule_test(CASES)


@pytest.mark.parametrize("which", range(4))
def test_joining_the_rows_of_a_loop_takes_a_fixed_number_of_operations(which):
    def lines(steps):
        prepared = wg.prepare(lambda x: trajectory(x, steps)[which], np.ones(2), backend="numpy")
        return len(str(wg.explain(prepared)).splitlines())

    assert lines(2000) == lines(100)
