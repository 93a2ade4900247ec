"""Products, contractions and convolutions."""

import numpy as np
import pytest
from rule_checks import Case, integers, normal, rule_test, uniform

import wengert as wg


def einsums(*subscripts, **options):
    return lambda *arrays: [np.einsum(s, *arrays, **options) for s in subscripts]


def einsum_into(a, b):
    out = np.zeros((2, 2), complex)
    np.einsum("ij,kj", a, b, out=out)
    return out


def einsum_by_path(a):
    path, _ = np.einsum_path("ij,jk,kl", a, a, a)
    return np.einsum("ij,jk,kl", a, a, a, optimize=path)


def slid(a, v):
    modes = ("full", "same", "valid")
    return [
        f(*pair, mode)
        for f in (np.convolve, np.correlate)
        for pair in ((a, v), (v, a))
        for mode in modes
    ]


def shifted_products(x, m, b):
    """Each tangent has rows that are all the same."""
    data = np.arange(24.0).reshape(2, 4, 3) / 7
    return (data[0] - m) @ b, (m + data) @ b, (data - x[:, None]) @ data.mT, (m[0] - data) @ b


CASES = [
    Case("matmul-shifted", shifted_products, normal(2, 3), normal(3), normal(3, 2)),
    Case(
        "einsum-one",
        einsums("iij", "iji->ij", "...i->...", "kBa", "iii", "i...i->..."),
        normal(2, 2, 2),
    ),
    Case(
        "einsum-two",
        einsums("bij,bjk->bik", "bij,bjk->kb", "...j,...jk", "abc,xyz->ay"),
        normal(2, 2, 3),
        normal(2, 3, 2),
    ),
    Case(
        "einsum-stretch",
        einsums("ij,ij->i", "ij,jk", "...,...", "ij,kj->ijk"),
        normal(2, 1),
        normal(2, 3),
    ),
    Case(
        "einsum-chain",
        einsums("ij,jk,k,->i", optimize=True),
        normal(2, 3),
        normal(3, 4, dtype=complex),
        normal(4),
        normal(),
    ),
    Case(
        "einsum-lists",
        lambda a: (np.einsum(a, [..., 30], a[0], [30]), np.einsum(a, [1, 0], a, [1, 2], [2, 0])),
        normal(2, 3),
    ),
    Case("einsum-path", einsum_by_path, normal(3, 3)),
    Case("einsum-out", einsum_into, normal(2, 3), normal(2, 3)),
    Case(
        "einsum-discrete",
        lambda i: (np.einsum("ij,jk", i, i), np.einsum("ij,jk", i > 1, i > 0)),
        integers(0, 3, 3, 3),
    ),
    Case(
        "einsum-masked",
        lambda a: np.einsum("ni,nj->ij", a[a[:, 0] > 0], a[a[:, 0] > 0]),
        normal(6, 2),
    ),
    Case(
        "inner-outer",
        lambda a, z: (
            np.inner(a, z),
            np.inner(z, z),
            np.outer(a, z),
            np.vdot(z, a[0]),
            np.linalg.outer(z, z),
        ),
        normal(2, 3),
        normal(3, dtype=complex),
    ),
    Case(
        "tensordot",
        lambda a, b: (
            np.tensordot(a, b),
            np.tensordot(a, b, ([0, 1], [1, 0])),
            np.dot(a, b),
            np.linalg.matmul(b.T, a[0]),
        ),
        normal(2, 2, 2),
        normal(2, 2),
    ),
    Case(
        "vecdot",
        lambda a, z: (
            np.vecdot(z, a),
            np.linalg.vecdot(a.T, z, axis=0),
            np.vecdot(z, a, keepdims=True),
        ),
        normal(2, 3),
        normal(3, dtype=complex),
    ),
    Case(
        "kron",
        lambda a, v: (np.kron(a, a.T), np.kron(v, a), np.kron(2.0, v)),
        normal(2, 3),
        normal(2),
    ),
    Case(
        "cross",
        lambda a, v: (np.cross(v, a[0]), np.cross(a.T, v, axisa=0, axisc=0), np.linalg.cross(a, v)),
        normal(2, 3),
        normal(3),
    ),
    Case(
        "multi-dot",
        lambda a, v: (np.linalg.multi_dot([a, a.T, a, v]), np.linalg.multi_dot([v, a.T, a, v])),
        normal(2, 3),
        normal(3),
    ),
    Case(
        "matrix-power",
        lambda a: [np.linalg.matrix_power(a, n) for n in (0, 1, 2, 5)],
        uniform(-1, 1, 2, 2, 2),
    ),
    Case(
        "convolve",
        lambda a, v: (np.convolve(a, v), np.correlate(v, a, "same")),
        normal(5),
        normal(2, dtype=complex),
    ),
    Case("convolve-long", lambda a, v: np.convolve(a, v, "same"), normal(20), normal(18)),
    Case(
        "polyval",
        lambda p, x: (
            np.polyval(p, x),
            np.polyval([1, 2], x[0]),
            np.polynomial.polynomial.polyval(x, np.outer(p, x)),
        ),
        normal(3),
        normal(2),
    ),
    Case(
        "run-time-extents",
        lambda a, j: (
            a[1, :j] @ a[:j, 2],
            a[0, :j].dot(a[:j]),
            np.vdot(a[:j], a[:j]),
            np.outer(a[0, :j], a[1]).sum(0),
        ),
        normal(3, 3),
        integers(0, 4),
    ),
]
if hasattr(np, "matvec"):
    CASES.append(
        Case(
            "matvec",
            lambda a, z: (np.matvec(a, z), np.matvec(a[0], z), np.vecmat(z, a.mT)),
            normal(2, 2, 3),
            normal(3, dtype=complex),
        )
    )
test_rule = rule_test(CASES)


@pytest.mark.parametrize("lengths", [(1, 1), (4, 4), (7, 4), (8, 3), (25, 19), (70, 38)])
def test_every_mode_of_convolution(lengths):
    rng = np.random.default_rng(0)
    a, v = (normal(n, dtype=complex)(rng) for n in lengths)
    for actual, expected in zip(wg.jit(slid, backend="numpy")(a, v), slid(a, v), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-11, strict=True)


def test_a_kernel_that_is_not_finite_spoils_only_the_sums_that_hold_it():
    a, v = np.arange(1.0, 5.0), np.array([1.0, 2.0, np.nan])
    prepared = wg.prepare(lambda a, v: np.convolve(a, v), a, np.ones(3))
    np.testing.assert_array_equal(prepared(a, v), np.convolve(a, v))


def test_random_contractions():
    rng = np.random.default_rng(1)
    lengths = dict(zip("abcDE", (2, 3, 1, 4, 2)))
    for _ in range(150):
        terms = [
            "".join(rng.choice(list(lengths), rng.integers(4))) for _ in range(rng.integers(1, 5))
        ]
        used = rng.permutation(sorted(set("".join(terms))))
        output = "->" + "".join(used[: rng.integers(len(used) + 1)]) if rng.random() < 0.7 else ""
        subscripts = ",".join(terms) + output
        arrays = [rng.normal(size=[lengths[k] for k in term]) for term in terms]
        (actual,) = wg.jit(einsums(subscripts), backend="numpy")(*arrays)
        expected = np.einsum(subscripts, *arrays)
        np.testing.assert_allclose(actual, expected, atol=1e-12, strict=True, err_msg=subscripts)
