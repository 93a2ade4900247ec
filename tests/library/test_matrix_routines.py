"""The wrappers of BLAS and LAPACK, and the less common factorisations."""

import numpy as np
import pytest
import scipy.linalg as sl
from rule_checks import Case, normal, rule_test
from scipy.linalg import blas, lapack

import wengert as wg


def products(a, x):
    return (
        blas.zgemm(2, a, a, x[0], a, 2, 1),
        blas.zgemv(1j, a, x, trans=1),
        blas.zgerc(1, x, x),
        blas.zsyrk(1, a, lower=1),
        blas.zdotc(x, a[0]),
        blas.ztrsm(2, a + 4 * np.eye(3), a, side=1, trans_a=2),
    )


def in_place(a, x):
    total, y = np.asfortranarray(2 * a), x + 1
    blas.dgemm(1.0, a, a, 0.5, total, overwrite_c=1)
    blas.dger(blas.dnrm2(x), x, y, a=total, overwrite_a=1)
    blas.daxpy(x, blas.dscal(blas.ddot(x, x), y), a=3.0)
    lapack.dgesv(a + 5 * np.eye(3), y, overwrite_b=1)
    return total, y


def solves(a, x):
    a = 0.3 * a + 3 * np.eye(3)
    factor, info = lapack.dpotrf(a, clean=0)
    return (
        info,
        lapack.dposv(a, x, lower=1),
        lapack.dpotri(factor),
        lapack.dtrtri(a, unitdiag=1),
        lapack.dgtsv(a[0, 1:], a.diagonal(), a[1:, 0], x)[3],
    )


CASES = [
    Case("products", products, normal(3, 3, dtype=complex), normal(3, dtype=complex)),
    Case("in_place", in_place, normal(3, 3), normal(3)),
    Case("solves", solves, normal(3, 3), normal(3)),
    Case("ldl", lambda a: sl.ldl(a, lower=False, hermitian=False), normal(4, 4, dtype=complex)),
    Case(
        "forms",
        lambda a: (
            sl.matrix_balance(a * [1, 100, 0.01]),
            sl.funm(a, np.sin) * sl.bandwidth(a)[0],
            sl.subspace_angles(a[:, :2], a[:, 2:]),
        ),
        normal(3, 3),
    ),
]

test_rule = rule_test(CASES)


def test_a_failure_is_reported_in_the_status():
    def jittered(a):
        factor, info = lapack.dpotrf(a)
        if info != 0:
            factor, _ = lapack.dpotrf(a + 5 * np.eye(2))
        return factor[1, 1]

    gradient = wg.prepare(wg.grad(jittered), np.eye(2), backend="numpy")
    assert gradient(np.diag([1.0, 16.0]))[1, 1] == pytest.approx(1 / 8)
    assert gradient(np.diag([1.0, -1.0]))[1, 1] == pytest.approx(1 / 4)


def test_the_factors_of_gtsv_have_no_derivative():
    with pytest.raises(wg.TraceError, match="factors"):
        wg.grad(lambda d: lapack.dgtsv(d[1:], 4 * d, d[1:], d)[1].sum())(np.ones(3))
