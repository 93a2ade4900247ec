"""Iterative solves, `LinearOperator`s and sparse triangles."""

import numpy as np
import pytest
from rule_checks import Case, assert_close, normal, rule_test, uniform
from scipy import sparse
from scipy.sparse import linalg

import wengert as wg

N = 6
ONES, RAMP, K = np.ones(N), np.arange(1.0, N + 1), np.linspace(1, 2, N + 1)


def tridiagonal(below, diagonal, above):
    return sparse.diags_array([below, diagonal + 6, above], offsets=[-1, 0, 1], format="csc")


def stiffness(k):
    return sparse.diags_array([-k[1:-1], k[:-1] + k[1:], -k[1:-1]], offsets=[-1, 0, 1]).tocsr()


def stencil(k, v):
    flux = k * np.diff(np.concatenate([[0], v, [0]]))
    return flux[:-1] - flux[1:]


def bands(dtype=float):
    return *(normal(n, dtype=dtype) for n in (N - 1, N, N - 1)), normal(N, dtype=dtype)


def by_gmres(*arrays):
    A = tridiagonal(*arrays[:3])
    M = linalg.LinearOperator(A.shape, linalg.spilu(A, drop_tol=0.5).solve, dtype=A.dtype)
    return linalg.gmres(A, arrays[3], arrays[1], rtol=1e-14, restart=4, M=M)


def by_cg(k, b):
    A = linalg.LinearOperator((N, N), matvec=lambda v: stencil(k, v))
    M = linalg.LinearOperator((N, N), lambda v: v / (k[:-1] + k[1:]))
    return linalg.cg(A, b, rtol=1e-14, M=M)


def by_lsqr(*arrays):
    """Of a matrix that has neither full rank, and from a start that matters."""
    A, exactly = tridiagonal(*arrays[:3]), {"atol": 1e-15, "btol": 1e-15, "iter_lim": 99}
    x, _, _, residual, *_ = linalg.lsqr(A[:, :2] @ A[:2], arrays[3], x0=arrays[1], **exactly)
    return x, residual


def by_lsmr(k, b):
    A = linalg.aslinearoperator(stiffness(k)[:, 1:])
    return linalg.lsmr(A, b, damp=k[0], atol=1e-15, btol=1e-15, maxiter=99)[0]


def by_sums_of_operators(a, b):
    A = linalg.aslinearoperator(a + 4 * np.eye(3))
    B = linalg.aslinearoperator(np.tri(3)).T @ A + a[0, 0] * A.H / 9
    C = linalg.LinearOperator((3, 3), lambda v: B @ v, lambda v: B.T @ v, dtype=float)
    return linalg.lsmr(C, b, atol=1e-15, btol=1e-15, maxiter=99)[0]


def by_substitution(*arrays):
    A, b = tridiagonal(*arrays[:3]), arrays[3]
    upper = sparse.triu(A, format="csr")
    return [
        linalg.spsolve_triangular(sparse.tril(A, format="csc"), b),
        linalg.spsolve_triangular(upper, np.outer(b, [1, 2]), lower=False, unit_diagonal=True),
    ]


test_rule = rule_test(
    [
        Case("gmres with incomplete factors", by_gmres, *bands(complex)),
        Case("cg without a matrix", by_cg, uniform(1, 2, N + 1), normal(N)),
        Case("lsqr", by_lsqr, *bands(complex)),
        Case("damped lsmr", by_lsmr, uniform(1, 2, N + 1), normal(N)),
        Case("sums of operators", by_sums_of_operators, uniform(0, 1, 3, 3), normal(3)),
        Case("substitution", by_substitution, *bands()),
    ]
)


def exact(k, b):
    """The gradients of `RAMP · x` by `k` and by `b`, from the adjoint in closed form."""
    x, adjoint = (np.linalg.solve(stiffness(k).toarray(), right) for right in (b, RAMP))
    return -np.diff(np.pad(x, 1)) * np.diff(np.pad(adjoint, 1)), adjoint


def gradients(solve, k=K, b=ONES):
    return wg.grad(lambda k, b: RAMP @ solve(stiffness(k), b), (0, 1))(k, b)


@pytest.mark.parametrize("name", "bicgstab bicg cgs qmr tfqmr lgmres gcrotmk minres".split())
def test_each_solver_has_the_derivative_of_the_solution(name):
    solver = getattr(linalg, name)
    assert_close(gradients(lambda A, b: solver(A, b, rtol=1e-12)[0]), exact(K, ONES), 1e-9)


def test_cg_has_the_derivative_by_an_unsymmetric_change():
    A = stiffness(K)
    gradient = wg.grad(lambda A: RAMP @ linalg.cg(A, ONES, rtol=1e-12)[0])(A)
    x, adjoint = (np.linalg.solve(A.toarray(), right) for right in (ONES, RAMP))
    assert_close(gradient.toarray(), -np.outer(adjoint, x) * (A.toarray() != 0), 1e-9)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_an_adjoint_is_accurate_at_any_scale(scale):
    found = gradients(lambda A, b: scale * linalg.bicgstab(A, b, rtol=0, atol=1e-11)[0])
    assert_close([g / scale for g in found], exact(K, ONES), 1e-9)


def test_a_solve_that_takes_no_step_has_a_derivative():
    assert_close(gradients(lambda A, b: linalg.cg(A, b)[0], b=0 * ONES), exact(K, 0 * ONES), 1e-9)
    start = np.linalg.solve(stiffness(K).toarray(), ONES)
    assert_close(gradients(lambda A, b: linalg.gmres(A, b, start)[0]), exact(K, ONES), 1e-9)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_fit_that_stops_early_for_a_zero_right_side_has_no_derivative():
    for solve in (linalg.lsqr, linalg.lsmr):
        found = gradients(lambda A, b: solve(A[1:], b, x0=ONES)[0], b=np.zeros(N - 1))  # noqa: B023
        assert np.isnan(found[1]).all()


@pytest.mark.skipif(not hasattr(linalg, "funm_multiply_krylov"), reason="SciPy before 1.17")
def test_the_steps_of_a_krylov_approximation_are_refused():
    """At `b = 0` they are skipped, and `b` itself is returned."""
    with pytest.raises(wg.TraceError, match="funm_multiply_krylov"):
        gradients(lambda A, b: linalg.funm_multiply_krylov(np.square, A, b), b=0 * ONES)


def test_a_solve_that_gives_up_has_no_derivative():
    def smoothed(b):
        x, info = linalg.cg(stiffness(K), b, maxiter=2)
        return RAMP @ x, info

    (value, info), gradient = wg.value_and_grad(smoothed, has_aux=True)(RAMP)
    assert (value, info) == pytest.approx(smoothed(RAMP)) and np.isnan(gradient).all()

    def with_fallback(A, b):
        x, info = linalg.cg(A, b, maxiter=2)
        return np.where(info == 0, x, linalg.spsolve(A, b))

    assert_close(gradients(with_fallback), exact(K, ONES), 1e-9)


def test_an_iterate_depends_on_its_start_and_its_preconditioner():
    def solved(start, scales, maxiter):
        M = linalg.LinearOperator((N, N), lambda v: scales * v)
        return linalg.cg(stiffness(K), RAMP, start, maxiter=maxiter, M=M)[0].sum()

    for argnum in (0, 1):
        assert np.isnan(wg.grad(solved, argnum)(ONES, RAMP, 2)).all()
        assert not wg.grad(solved, argnum)(ONES, RAMP, 99).any()


def test_a_preconditioner_may_come_from_compiled_code():
    def solve(A, b):
        scales = np.spacing(A.diagonal())
        return linalg.gmres(A, b, scales, rtol=1e-12, M=sparse.diags_array(1 / scales))[0]

    assert_close(gradients(solve), exact(K, ONES), 1e-9)


def test_an_adjoint_with_no_solution_is_nan():
    free = stiffness(np.array([0.0, *ONES[1:], 0]))
    assert np.isnan(wg.grad(lambda b: linalg.cg(free, b)[0][0])(RAMP - RAMP.mean())).all()


def test_a_callback_sees_each_iterate_once():
    def loss(k, residuals):
        A = stiffness(k)
        x, _ = linalg.cg(A, RAMP, callback=lambda x: residuals.append(np.linalg.norm(A @ x - RAMP)))
        return x.sum()

    ours, theirs = [], []
    wg.grad(loss)(K, ours)
    loss(K, theirs)
    assert_close(np.array(ours), np.array(theirs), 1e-12)


def test_iterates_and_incomplete_factors_are_refused():
    def of_iterates(A, b):
        total = np.zeros(N)
        linalg.cg(A, b, callback=lambda x: np.add(total, x, out=total))
        return total

    with pytest.raises(wg.TraceError, match="callback"):
        gradients(of_iterates)
    with pytest.raises(wg.TraceError, match="spilu"):
        gradients(lambda A, b: linalg.spilu(A.tocsc()).solve(b))


class Diffusion(linalg.LinearOperator):
    def __init__(self, k):
        super().__init__(float, (N, N))
        self.k, self.products = k, 0

    def _matvec(self, v):
        self.products += 1
        return stencil(self.k, v)


def test_an_operator_from_outside_is_never_stale():
    A, plain = Diffusion(np.ones(N + 1)), Diffusion(K)
    M = sparse.diags_array(1 / RAMP)
    gradient = wg.prepare(wg.grad(lambda b: RAMP @ linalg.cg(A, b, M=M)[0]), ONES)
    A.k = K
    assert_close(gradient(ONES), exact(K, ONES)[1], 1e-9)
    linalg.cg(plain, ONES, M=M)
    assert A.products == plain.products


def test_time_steps_stay_a_loop():
    def stepped(solve, k):
        A, u = stiffness(k) + sparse.eye_array(N), ONES
        for _ in range(20):
            u = solve(A, np.sin(u) + 1, u)
        return RAMP @ u

    def by_cg(A, b, start):
        x, info = linalg.cg(A, b, start, rtol=1e-13, M=sparse.diags_array(1 / A.diagonal()))
        if info:
            raise RuntimeError("no convergence")
        return x

    gradient, h = wg.prepare(wg.grad(lambda k: stepped(by_cg, k)), K), 1e-5
    direct = [stepped(lambda A, b, _: linalg.spsolve(A, b), K * (1 + t)) for t in (h, -h)]
    assert gradient(K) @ K == pytest.approx((direct[0] - direct[1]) / (2 * h), rel=1e-7)
    assert wg.explain(gradient).count("inverse") == 1


def test_a_singular_or_full_triangle_is_not_solved_quietly():
    def total(d, corner):
        A = sparse.csr_array(np.diag(d) + corner * np.eye(N, k=2))
        return linalg.spsolve_triangular(A, ONES).sum()

    gradient = wg.prepare(wg.grad(total, (0, 1)), RAMP, 0.0)
    assert_close(gradient(RAMP, 0.0), [-(RAMP**-2), 0.0], 1e-12)
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        gradient(RAMP - 1, 0.0)
    with pytest.raises(wg.TraceError, match="not triangular"):
        gradient(RAMP, 1.0)
