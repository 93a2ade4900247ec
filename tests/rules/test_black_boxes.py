"""Functions with rules that use pointers, caches and state of their own."""

import ctypes
import tracemalloc
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.integrate
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose

import wengert as wg

X = np.array([0.3, -1.1, 0.8])


def in_memory(x):
    """The entries of an array as C sees them."""
    found = np.empty(np.size(x))
    ctypes.memmove(found.ctypes.data, np.asarray(x).ctypes.data, found.nbytes)
    return found


def ruled_sine():
    calls = []

    def sine(x):
        calls.append(1)
        return np.sin(in_memory(x))

    wg.rrule(sine)(lambda x: (sine(x), lambda dy: (np.cos(x) * dy,)))
    return sine, calls


def assert_settles(function, expected):
    """Prepared, it is right for many inputs, and is not traced for each."""
    with warnings.catch_warnings(action="error"):
        prepared = wg.prepare(function, X)
        for x in np.outer(np.linspace(1, 2, 9), X):
            assert_allclose(prepared(x), expected(x), rtol=1e-6)
    return prepared


def test_a_loop_is_kept_and_each_trip_calls_once():
    sine, calls = ruled_sine()

    def iterated(x, sine):
        for _ in range(40):
            x = sine(x) + x / 2
        return x

    gradient = wg.grad(lambda x: iterated(x, sine).sum())
    prepared = assert_settles(gradient, lambda x: iterated(x + 1e-30j, np.sin).imag / 1e-30)
    assert len(calls) == 9 * 40
    assert "kept as a loop" in wg.explain(prepared)


def test_vmap_and_second_order():
    sine, calls = ruled_sine()
    assert_settles(wg.hessian(lambda x: sine(x).sum()), lambda x: np.diag(-np.sin(x)))
    rows = np.outer([1, 2, 3, 4, 5], X)
    assert_allclose(wg.grad(lambda rows: wg.vmap(sine)(rows).sum())(rows), np.cos(rows))
    assert len(calls) == 9 + 5


def test_a_jacobian_in_compiled_code_inside_solvers():
    def cube(x):
        return in_memory(x) ** 3

    def slopes(x):
        return 3 * in_memory(x) ** 2

    wg.frule(cube)(lambda t, x: (cube(x), slopes(x) * t[0]))
    assert_settles(wg.grad(lambda x: cube(x).sum()), lambda x: 3 * x * x)

    def root(a):
        return scipy.optimize.brentq(lambda x: cube(np.array([x]))[0] - a, 0, 9, xtol=1e-14)

    def decay(x):
        return scipy.integrate.solve_ivp(lambda t, y: -cube(y), (0, 1), x, rtol=1e-8).y[:, -1]

    assert wg.grad(root)(8.0) == pytest.approx(1 / 12)
    assert_allclose(wg.grad(lambda x: decay(x).sum())(X), (1 + 2 * X**2) ** -1.5, rtol=1e-4)


def test_a_minimum_of_a_function_with_a_rule():
    def exp(x):
        return np.exp(in_memory(x))[0]

    wg.frule(exp)(lambda t, x: (exp(x), exp(x) * t[0]))

    def least(a):  # At log(a).
        return scipy.optimize.minimize_scalar(lambda x: exp(x) - a * x).x

    assert wg.grad(least)(2.0) == pytest.approx(0.5, rel=1e-5)


def test_memory_order_is_kept_both_ways():
    def transposed(a):
        return in_memory(np.asfortranarray(a)).reshape(3, 2)

    def flat(a):
        return in_memory(a)

    def in_columns(x):
        return in_memory(x).reshape((2, 3), order="F")

    for f in (transposed, flat, in_columns):
        wg.non_differentiable(f)
    a = np.arange(6.0).reshape(2, 3)

    def f(a):
        return np.concatenate([transposed(a).ravel(), flat(a.T), flat(in_columns(a))])

    prepared = wg.prepare(f, a)
    for x in (a, np.asfortranarray(a)):
        assert_allclose(prepared(x), f(x))


def test_a_cache_and_a_work_buffer_are_the_functions_own():
    class Model:
        def __init__(self):
            self.cache, self.work = {}, np.zeros(3)

        def square(self, x):
            if (key := x.tobytes()) not in self.cache:
                np.multiply(x, x, out=self.work)
                self.cache[key] = self.work.copy()
            return self.cache[key]

    model = Model()
    wg.frule(Model.square)(lambda t, self, x: (self.square(x), 2 * x * t[1]))
    assert_settles(wg.grad(lambda x: model.square(model.square(x)).sum()), lambda x: 4 * x**3)
    assert len(model.cache) == 18


def with_state(keeps=False):
    state = SimpleNamespace(k=1.0, last=np.zeros(3), calls=0)

    def box(x):
        state.calls += 1
        if keeps and state.calls > 2:
            state.last[:] = in_memory(x)
        return state.k * in_memory(x)

    wg.frule(box)(lambda t, x: (box(x), state.k * t[0]))
    return box, state


def reads_after(box, state, x):
    return box(x) * state.calls + box(x) * state.calls


def reads_before(box, state, x):
    return state.calls * x + box(x)


def writes_before(box, state, x):
    state.k += 1
    return box(x)


def writes_in_a_loop(box, state, x):
    for _ in range(6):
        x = box(x)
        state.k = state.k * 0.9
    return x


def reads_what_changes_later(box, state, x):
    return wg.stop_gradient(state.last) + box(x) + wg.stop_gradient(state.last)


@pytest.mark.filterwarnings("ignore::wengert.RetraceWarning")
@pytest.mark.parametrize(
    "use", [reads_after, reads_before, writes_before, writes_in_a_loop, reads_what_changes_later]
)
def test_shared_state_is_never_stale(use):
    ours, theirs = (with_state(use is reads_what_changes_later) for _ in range(2))
    prepared = wg.prepare(lambda x: wg.jvp(lambda x: use(*ours, x), [x], [x])[0], X)
    for x in np.outer([1, 2, 3, 4], X):
        assert_allclose(prepared(x), use(*theirs, x))
        assert_allclose(ours[1].last, theirs[1].last)
    assert ours[1].calls == theirs[1].calls + (use is reads_what_changes_later)


def test_a_differentiated_value_in_its_state_is_refused():
    box, state = with_state()

    def f(k):
        state.k = k
        return box(X * k).sum()

    with pytest.raises(wg.TraceError):
        wg.grad(f)(2.0)


def test_what_a_function_leaves_for_others_is_refused():
    state = SimpleNamespace()

    def set_up(a):
        state.a = in_memory(a)
        return state.a.sum()

    def apply(x):
        return state.a * in_memory(x)

    wg.frule(set_up)(lambda t, a: (set_up(a), t[0].sum()))
    wg.frule(apply)(lambda t, x: (apply(x), X * t[0]))
    for f in (lambda x: set_up(x) + apply(x).sum(), lambda x: set_up(x) + state.a.sum()):
        with pytest.raises(wg.TraceError):
            wg.grad(f)(X)


def test_a_function_that_reaches_a_large_library():
    """Each of a thousand names might be set on each of a thousand objects."""
    library = {"objects": [SimpleNamespace(k=k) for k in range(1000)]}
    exec(f"def pick(): return objects[2].k or ({', '.join(f'n{k}' for k in range(1000))})", library)
    pick = library["pick"]

    def box(x):
        return pick() * in_memory(x)

    wg.frule(box)(lambda t, x: (box(x), 2 * t[0]))
    tracemalloc.start()
    try:
        assert_allclose(wg.grad(lambda x: box(x).sum())(X), 2)
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


def test_a_rule_may_read_what_its_function_has_left():
    state = SimpleNamespace(calls=[])

    def square(x):
        state.calls.append(1)
        state.slopes = 2 * in_memory(x)
        return in_memory(x) ** 2

    wg.frule(square)(lambda t, x: (square(x), state.slopes * t[0]))
    gradient = wg.grad(lambda x: square(x).sum())
    assert_allclose([gradient(X), gradient(2 * X)], [2 * X, 4 * X])
    assert len(state.calls) == 2


def test_arguments_that_are_written_and_errors():
    @wg.non_differentiable
    def fill(x, out, log):
        out[:] = in_memory(x)
        if out[0] < 0:
            raise ValueError("negative")
        if log is not None:
            log.append(len(out))

    def f(x, log):
        out = np.empty(3)
        try:
            fill(x, out, log)
        except ValueError:
            return -x
        return out + len(log or [])

    prepared = wg.prepare(f, X, None)
    for x in (X, -X, 2 * X):
        assert_allclose(prepared(x, None), f(x, None))
    assert_allclose(wg.jit(lambda x: f(x, []))(X), X + 1)


def test_integer_and_sparse_results():
    def box(x):
        y = in_memory(x)
        return scipy.sparse.diags_array(y * y).tocsc(), int(np.argmax(y))

    wg.rrule(box)(lambda x: (box(x), lambda dy: (2 * x * dy[0].diagonal(),)))

    def f(x):
        matrix, k = box(x)
        return (matrix @ np.ones(3))[k]

    assert_settles(wg.grad(f), lambda x: [0, 0, 2 * x[2]])


def test_an_adjoint_in_compiled_code_with_sparse_arguments():
    a = scipy.sparse.csr_array(np.array([[2.0, 0, 1], [0, 3, 0], [1, 0, 4]]))

    def product(a, x):
        return a @ x

    @wg.rrule(product)
    def _(a, x):
        def pull(dy):
            count = ctypes.c_int(3)  # It is made before `dy` proves to be needed.
            dy = in_memory(dy)[: count.value]
            return scipy.sparse.coo_array(np.outer(dy, x)), a.T @ dy

        return product(a, x), pull

    by_a, by_x = wg.grad(lambda a, x: product(a, product(a, x)).sum(), (0, 1))(a, X)
    dense, ones = a.toarray(), np.ones(3)
    assert_allclose(by_x, ones @ dense @ dense)
    expected = np.outer(ones, dense @ X) + np.outer(ones @ dense, X)
    assert_allclose(by_a.toarray(), expected * (dense != 0))


def test_a_linear_map_may_be_its_own_rule():
    def flip(x):
        return in_memory(x)[::-1].copy()

    wg.frule(flip)(lambda t, x: (flip(x), flip(t[0])))
    wg.rrule(flip)(lambda x: (flip(x), lambda dy: (flip(dy),)))
    assert_allclose(wg.hessian(lambda x: flip(x) ** 3 @ X)(X), np.diag(6 * X * X[::-1]))


def test_a_result_that_is_its_argument():
    def same(x):
        return x

    wg.rrule(same)(lambda x: (x, lambda dy: (-dy,)))

    def forgets(x):
        for _ in range(5):
            x = same(x * 1)
            x *= 2
        return x.sum()

    def remembers(x):
        y = same(x := x * 1)
        y *= 2
        return x.sum()

    assert_allclose(wg.grad(forgets)(X), -32)
    with pytest.raises(wg.TraceError, match="view of its argument"):
        wg.grad(remembers)(X)
