"""QR, eigenvalues, singular values, least squares and norms, at points where all is smooth.

Finite differences of the plain call judge the derivatives, so they follow LAPACK's phases too.
"""

import numpy as np
import pytest
import rule_checks
import scipy.linalg as sl
from numpy import linalg as nl
from rule_checks import Case, assert_close, normal, rule_test, uniform

import wengert as wg


def complex_normal(*shape):
    return normal(*shape, dtype=complex)


def definite(b):
    return b + 9 * np.eye(b.shape[-1])


def p_norms(x, p):
    return nl.norm(x, p, axis=1), nl.vector_norm(x, ord=-p), sl.norm(x[0], p), sl.norm(x[0])


CASES = [
    Case("qr-complete", lambda a: nl.qr(a, "complete"), complex_normal(4, 2)),
    Case("qr-pivoted-wide", lambda a: sl.qr(a, pivoting=True), normal(2, 3)),
    Case("eigh-stack", lambda a: nl.eigh(a, "U"), complex_normal(2, 3, 3)),
    Case("eigh-subset", lambda a: sl.eigh(a, subset_by_index=[1, 2]), complex_normal(4, 4)),
    Case("svd-wide", lambda a: nl.svd(a, full_matrices=False), complex_normal(2, 3)),
    Case("eig", nl.eig, complex_normal(3, 3)),
    Case("lstsq", nl.lstsq, normal(5, 2), normal(5, 2)),
    Case("p-norms", p_norms, complex_normal(2, 3), uniform(1.2, 3)),
]
test_rule = rule_test(CASES)

OPTIONS = [
    Case("qr", lambda a: (nl.qr(a, "r"), sl.qr(a, mode="r"), sl.rq(a)), complex_normal(2, 4)),
    Case("svd-after-qr", nl.svd, complex_normal(2, 5, 2)),
    Case("svd-bidiagonal", nl.svd, complex_normal(4, 6)),
    Case("svd-gesvd", lambda a: sl.svd(a, lapack_driver="gesvd"), normal(7, 5)),
    Case("svd-hermitian", lambda a: nl.svd(a, hermitian=True), complex_normal(3, 3)),
    Case("eigh-by-value", lambda a: sl.eigh(a, subset_by_value=(0, np.inf)), normal(4, 4)),
    Case(
        "eigh-generalised",
        lambda a, b: [sl.eigh(a, definite(b), lower=k == 2, type=k) for k in (1, 2, 3)],
        complex_normal(3, 3),
        complex_normal(3, 3),
    ),
    Case(
        "eigh-tridiagonal",
        lambda d, e: sl.eigh_tridiagonal(d, e, select="i", select_range=(1, 2)),
        normal(5),
        normal(4),
    ),
    Case("eig-left", lambda a: sl.eig(a + 3 * np.eye(3)[[1, 2, 0]], left=True), normal(3, 3)),
    Case("eig-real", lambda a: nl.eig(a / 9 + np.diag([1, 2, 3])), normal(3, 3)),
    Case("eig-generalised", sl.eigvals, complex_normal(3, 3), normal(3, 3)),
    Case("pinv-cutoff", lambda a: sl.pinv(a, rtol=0.5, return_rank=True), complex_normal(4, 3)),
    Case(
        "pinv-hermitian",
        lambda a: (nl.pinv(a, hermitian=True), sl.pinvh(a, lower=False, return_rank=True)),
        complex_normal(3, 3),
    ),
    Case("lstsq-wide", lambda a, b: (nl.lstsq(a, b), sl.lstsq(a, b)), normal(2, 4), normal(2)),
    Case("lstsq-tall", sl.lstsq, complex_normal(4, 2), normal(4)),
    Case("lstsq-stack", sl.lstsq, normal(2, 3, 2), normal(2, 3, 2)),
    Case("polar", lambda a: (sl.polar(a), sl.polar(a.T, "left")), complex_normal(3, 2)),
    Case("procrustes", sl.orthogonal_procrustes, complex_normal(4, 3), complex_normal(4, 3)),
    Case("subspaces", lambda a: (sl.orth(a), sl.null_space(a)), normal(3, 5)),
    Case("angles", sl.subspace_angles, normal(5, 2), normal(5, 3)),
    Case(
        "matrix-norms",
        lambda a: [nl.norm(a, p, (2, 0), keepdims=p == 2) for p in (2, -2, "nuc")],
        complex_normal(3, 2, 2),
    ),
    Case(
        "condition",
        lambda a: [nl.cond(a), nl.cond(a, 1), nl.matrix_rank(a), sl.norm(a, np.inf)],
        normal(3, 3),
    ),
    Case(
        "single",
        lambda a: (nl.qr(a), nl.eigvalsh(a[:2]), sl.svdvals(a), nl.pinv(a), nl.norm(a[0], 3)),
        uniform(1, 2, 3, 2, dtype=np.float32),
    ),
]


@pytest.mark.parametrize("case", OPTIONS, ids=lambda case: case.name)
def test_options(case):
    for check in (rule_checks.matches_numpy, rule_checks.first_order):
        check(case, np.random.default_rng(0))


@pytest.mark.parametrize("dtype", [np.float32, float, complex])
def test_native_code_gives_the_signs_of_each_routine(dtype):
    def decompositions(a):
        square = a[:35]
        return (
            [sl.eigh(square, lower=False, driver=driver) for driver in ("ev", "evd", "evr", "evx")],
            [nl.eigvalsh(square), sl.eig(square, left=True), sl.eigvals(square[:3, :3])],
            [nl.svd(a), sl.svd(a.T, False, lapack_driver="gesvd"), nl.svdvals(a)],
            [nl.qr(a, "complete"), nl.qr(a.T, "r"), sl.qr(a, mode="economic", pivoting=True)],
        )

    a = normal(40, 35, dtype=dtype)(np.random.default_rng(0))
    tolerance = 1e-4 if dtype is np.float32 else 1e-10
    assert_close(wg.prepare(decompositions, a)(a), decompositions(a), tolerance)
