"""`np.matrix` keeps its own meaning of `*`, `**`, indexing and reductions."""

import copy

import numpy as np
import pytest
import scipy.linalg
from python_checks import POINTS, Table, assert_same, central_differences, check, check_values

import wengert as wg

pytestmark = pytest.mark.filterwarnings("ignore:the matrix subclass:PendingDeprecationWarning")

DATA = np.array([[0.9, 0.2], [-0.3, 0.7]]).view(np.matrix)
followed = Table()


def square(x):
    return np.asmatrix(x.reshape(2, 2))


@followed
def constructors(x):
    m = square(x)
    made = [np.matrix(x), np.matrix([[x[0], 1], [2, x[1]]]), np.matrix(x[0]), x.view(np.matrix)]
    return made, np.bmat([[m, DATA], [np.eye(2), m.T]]), np.matrix("1 2; 3 4") * m, copy.copy(m)


@followed
def attributes(x):
    m = square(x)
    z = m + 1j * m.T
    parts = z.H.imag, z.real, m.getA1(), m.flat[1:3], m.flat[2]
    return m.A, m.A1, m.T, m.I, m[0].I, parts, m.shape, isinstance(m, np.matrix), type(m.A)


@followed
def operators(x):
    m, v = square(x), x[:2]
    products = m * m, m * DATA, v * m, m * v[:, None], m.A * m, [1, 2] * m, m * 2, x[0] * m, m @ v
    return products, m**2, m**-1, m**0, 1 / m, m - v, -m, abs(m), m > 0, (m.A + 3) ** m


@followed
def indexing(x):
    m = square(x)
    picked = m[m > 0], m[[0, 1], [1, 0]], m[[1, 0], 0], x[:2][(m > 0)[0].A1], m[::-1]
    return m[0, 1], m[0], m[:, 1], m[1, :], m[0][0], m[:, :1], picked, list(m), len(m[0])


@followed
def writes(x):
    a = x.reshape(2, 2) / 4
    m, kept = np.asmatrix(a), np.matrix(a)
    m[0, 1] = x[3] ** 2 / 9
    m[:, 0] = m[:, 1] * 3
    m[1] += x[:2] / 5
    m *= kept
    m **= 2
    m += 1
    m.A1[0] *= 2
    a *= m
    np.fill_diagonal(kept, x[:2] ** 2)
    return a, m, kept, np.asanyarray(m) is m, np.asmatrix(m) is m


@followed
def reductions(x):
    m = square(x)
    methods = m.sum(), m.sum(axis=0), m.mean(1), m.max(axis=1), m.std(0), m.argmax(1), m.trace()
    return methods, np.sum(m), np.sum(m, axis=1), np.cumsum(m), np.trace(m), np.linalg.norm(m)


@followed
def functions(x):
    m, v = square(x), x[:2]
    flat = np.asarray(m).ravel(), np.array(m).flatten(), np.ravel(m), m.ravel(), m.flatten()
    shaped = np.squeeze(np.asarray(m[0])), np.squeeze(m[0]), m.reshape(4), np.diag(m), m.tolist()
    joined = np.vstack([m, v]), np.hstack((m, m)), np.kron(m, m), np.where(m > 0, m, 0), m.dot(v)
    solved = np.linalg.solve(m, v), np.linalg.solve(m, m.T), np.linalg.inv(m), scipy.linalg.inv(m)
    entrywise = np.exp(m), np.multiply(m, m), np.power(m, 2), np.vectorize(lambda t: t * t)(m)
    return (
        flat,
        shaped,
        joined,
        solved,
        entrywise,
        np.linalg.eigh(m)[1] ** 2,
        (v * m * v[:, None]).item(),
    )


@followed
def a_function_that_multiplies_matrices(x):
    return np.polyval([1.0, 2.0, 3.0], square(x))


@followed
def control_flow(x):
    m, states = square(x) / 3, []
    state = np.matrix(x[:2]).T
    for _ in range(12):
        state = m * state + DATA[:, 0] if state[0, 0] > 0 else DATA * state
        states.append(state)
    changing = np.eye(2)
    for row in m:
        changing = changing * changing * m + row
    return state, states[3].T * states[7], changing


@followed.each()
def test_value_and_gradient(function):
    check(function)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: square(x) * x[:2],
        lambda x: 2 ** square(x),
        lambda x: square(x) ** 0.5,
        lambda x: square(x).sum(keepdims=True),
        lambda x: square(x).__setitem__((slice(None), 0), x[:2]),
        lambda x: np.ndarray.__mul__(square(x), square(x)),
        lambda x: square(x)[None].shape,
    ],
)
def test_errors_and_oddities_are_numpys(function):
    check_values(function)


def test_a_loop_that_carries_one_is_kept():
    def f(x):
        m = square(x)
        for _ in range(50):
            m = np.tanh(m * DATA)
        return m

    prepared = wg.prepare(f, POINTS[0])
    assert "kept as a loop" in wg.explain(prepared)
    assert_same(prepared(POINTS[1]), f(POINTS[1]))


def test_matrices_from_outside_are_read_and_written_at_each_call():
    held = DATA.copy()

    def f(x, m):
        held[0] += x[:2]
        return held * m, held, held.A, m.T

    prepared = wg.prepare(f, POINTS[0], DATA)
    for m in (DATA, DATA.T, np.asarray(DATA)):
        product, same, array, transposed = prepared(POINTS[1], m)
        assert_same((product, array, transposed), (held * m, held.A, m.T))
        assert same is held


def test_the_derivative_by_a_matrix_is_one():
    def f(m):
        return np.trace(m * m * DATA)

    expected = central_differences(lambda x: f(square(x)), POINTS[0])
    found = wg.grad(f)(square(POINTS[0]))
    assert type(found) is np.matrix
    np.testing.assert_allclose(found.A1, expected, rtol=1e-7)
    value, tangent = wg.jvp(lambda m: m**2, (DATA,), (DATA.T,))
    assert_same((value, tangent), (DATA * DATA, DATA * DATA.T + DATA.T * DATA))
    assert wg.hessian(f)(DATA).shape == (2, 2, 2, 2)


def test_names_in_a_string_are_refused():
    with pytest.raises(wg.TraceError, match="nested lists"):
        wg.grad(lambda x: np.bmat("x, x").sum())(POINTS[0])
