"""What one thread does to wengert's shared state, while another is in the middle of a call."""

import pickle
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_allclose
from test_sharing import together

import wengert as wg

X = np.array([0.5, 1.0, 2.0])


class Turnstile:
    """A place in a function where one call can be held."""

    def __init__(self):
        is_armed, has_arrived, may_go = self.events = [threading.Event() for _ in range(3)]

        @wg.non_differentiable
        def wait():
            if is_armed.is_set():
                is_armed.clear()
                has_arrived.set()
                may_go.wait(60)

        self.wait, self.open = wait, may_go.set

    @contextmanager
    def holding(self, function, *args):
        """The call goes on, on its own thread, once the block has ended."""
        is_armed, has_arrived, may_go = self.events
        is_armed.set()
        with ThreadPoolExecutor(1) as pool:
            call = pool.submit(function, *args)
            try:
                assert has_arrived.wait(60)
                yield call
            finally:
                may_go.set()


def test_rules_and_searches_for_nans_beside_new_operators():
    crowd = [wg.jit(np.sin) for _ in range(3000)]

    def job(k):
        for _ in range(5):
            crowd.extend(wg.jit(np.cos) for _ in range(20))
            constant = wg.non_differentiable(lambda x: x)
            with wg.debug_nans():
                pass
        return wg.grad(lambda x: x * constant(x))(float(k))

    assert together(job, 16) == list(range(16))


@pytest.mark.parametrize("earlier_calls", [0, 1], ids=["being traced", "running"])
def test_a_rule_outdates_a_program_that_is_in_use(earlier_calls):
    wait = (turnstile := Turnstile()).wait

    def square(x):
        return x * x

    square.__code__ = square.__code__.replace()  # A kind that has never had a rule.

    def f(x):
        y = square(x)
        wait()
        return y

    g = wg.jit(wg.grad(f))
    for _ in range(earlier_calls):
        assert g(3.0) == 6
    with turnstile.holding(g, 3.0) as call:
        wg.rrule(square)(lambda x: (x * x, lambda dy: (100 * dy,)))
    assert call.result() in (6, 100)
    assert g(3.0) == 100


def test_a_capture_is_not_upset_by_what_another_learns():
    wait = (turnstile := Turnstile()).wait

    def f(x, whole, head):
        head += 1.0  # The first attempt does not know that `whole` sees this.
        y = x @ whole
        wait()
        return y

    g, one, other = wg.grad(f), np.zeros(3), np.zeros(3)
    with turnstile.holding(g, X, one, one[:2]) as call:
        assert_allclose(g(X, other, other[:2]), [1, 1, 0])
    assert_allclose(call.result(), [1, 1, 0])


def test_the_complex_step_filters_warnings_in_its_own_thread():
    first, second, filters = Turnstile(), Turnstile(), list(warnings.filters)

    def analytic(x):
        if np.iscomplexobj(x):
            first.wait()
        return np.sum(x * x)

    def drops_a_little(x):
        """Too little for the comparison with a finite difference to notice."""
        if np.iscomplexobj(x):
            second.wait()
        return np.sum(x * x) + 1e-9 * np.sum(x.astype(float))

    good, bad = (wg.grad(f, engine="complex_step") for f in (analytic, drops_a_little))
    with first.holding(good, X) as earlier, second.holding(bad, X) as later:
        with warnings.catch_warnings(record=True) as shown:
            (X + 1j).astype(float)
        assert len(shown) == 1
        first.open()
        assert_allclose(earlier.result(), 2 * X)
    with pytest.raises(wg.TraceError, match="does not carry complex numbers"):
        later.result()
    assert warnings.filters == filters


def test_the_complex_step_sees_a_warning_that_was_shown_before():
    def f(x):
        return np.sum(x * x) + 1e-9 * np.sum(x.astype(float))

    with warnings.catch_warnings(record=True, action="default") as shown:
        f(X + 1j)
        with pytest.raises(wg.TraceError, match="does not carry complex numbers"):
            wg.grad(f, engine="complex_step")(X)
    assert len(shown) == 1


@pytest.mark.parametrize("send", [list, lambda filters: pickle.loads(pickle.dumps(filters))])
def test_a_library_may_hand_the_filters_to_its_workers(send):
    def f(x):
        action, message, category, *_ = send(warnings.filters[:1])[0]
        with warnings.catch_warnings():
            warnings.filterwarnings(action, message.pattern if message else "", category)
            return np.sum(x * x)

    assert_allclose(wg.grad(f, engine="complex_step")(X), 2 * X)
