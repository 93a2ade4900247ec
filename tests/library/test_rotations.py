"""`scipy.spatial.transform.Rotation`."""

import numpy as np
import pytest
from rule_checks import Case, exactly, first_order, matches_numpy, normal, rule_test
from scipy.spatial.transform import Rotation

import wengert as wg

TURN = Rotation.from_rotvec([0.3, -1.0, 2.0])
pytestmark = pytest.mark.skipif(not hasattr(TURN, "_quat"), reason="it is compiled before 1.17")


def algebra(q, v):
    r = Rotation.from_quat(q, scalar_first=True)
    mixed = r[0].inv() * r ** v[0] * TURN
    return mixed.as_quat(canonical=True), r.magnitude(), r.apply(v, inverse=True), TURN.apply(v)


def euler(angles):
    r = Rotation.from_euler("ZYX", angles)
    return r.as_quat(), r.as_euler("xyz"), r.as_euler("ZXZ", degrees=True), r.as_mrp()


def fits(a, b):
    best, distance = Rotation.align_vectors(a, b, 1 + a[:, 0] ** 2)
    return best.as_quat(), distance, Rotation.from_rotvec(a).mean(b[:, 0] ** 2).as_matrix()


def round_trip(w):
    r = Rotation.from_rotvec(w)
    return r.as_matrix(), r.as_rotvec()


test_rule = rule_test([Case("identity", round_trip, exactly(np.zeros(3)))])

OPTIONS = [
    Case("vectors", round_trip, normal(2, 3)),
    Case("algebra", algebra, normal(2, 4), normal(3)),
    Case("fits", fits, normal(3, 3), normal(3, 3)),
    Case("euler", euler, normal(2, 3)),
    Case("matrix", lambda m: Rotation.from_matrix(m).as_quat(), exactly(TURN.as_matrix())),
    Case("skewed", lambda m: Rotation.from_matrix(m + 3 * np.eye(3)).as_quat(), normal(3, 3)),
]


@pytest.mark.parametrize("case", OPTIONS, ids=lambda case: case.name)
def test_option(case):
    for check in (matches_numpy, first_order):
        check(case, np.random.default_rng(0))


def test_gimbal_lock_is_refused():
    with pytest.raises(wg.TraceError):
        wg.grad(lambda w: Rotation.from_rotvec(w).as_euler("ZXZ", suppress_warnings=True)[0])(
            np.zeros(3)
        )
