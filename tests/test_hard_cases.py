"""Derivatives with known answers, judged as hard_cases/hard_case.py says."""

import copy

import elementwise
import linalg
import mutation
import numpy as np
import pytest
import sparse_ops
from scipy import sparse

import wengert as wg

CASES = [*elementwise.CASES, *mutation.CASES, *linalg.CASES, *sparse_ops.CASES]


def derivative_of(case, mode):
    if case.op == "hessian" and mode == "forward":
        return wg.hessian(case.f)
    if case.op == "hessian":
        return wg.jacobian(wg.grad(case.f), mode=mode)
    if case.op == "grad" and mode == "reverse":
        return wg.grad(case.f)
    return wg.jacobian(case.f, mode=mode)


@pytest.mark.filterwarnings("ignore:.*encountered in:RuntimeWarning")
@pytest.mark.parametrize("way", ["direct", "prepared"])
@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_hard_case(case, mode, way):
    if mode == "forward" and np.size(case.x) > 10**5:  # A Jacobian would take every direction.
        direction = np.cos(np.arange(case.x.size))
        push = wg.jit(wg.pushforward(case.f), backend="native" if way == "prepared" else "numpy")
        assert push(case.x, direction) == pytest.approx(case.expected @ direction, rel=case.rtol)
        return
    g = derivative_of(case, mode)
    if way == "prepared":
        g = wg.prepare(g, copy.copy(case.x))
    expected = np.asarray(case.expected)
    for _ in range(2):  # The second call runs a stored program.
        result = g(copy.deepcopy(case.x))
        if sparse.issparse(case.x):
            assert type(result) is type(case.x)
            assert (result.indices.tolist(), result.nnz) == (case.x.indices.tolist(), case.x.nnz)
            result = result.toarray()
        result, dtype = np.asarray(result), getattr(case.x, "dtype", np.dtype(type(case.x)))
        assert (result.shape, result.dtype) == (expected.shape, dtype)
        assert np.isfinite(result).all(), case.why
        assert np.abs(result - expected).max() <= case.rtol * np.abs(expected).max(), case.why
