"""What docs/supported.md claims is true, and the page is up to date."""

import re

import numpy as np
import pytest
from numpy_functions import CALLS, LEFT_OUT, NO_DERIVATIVE, public_functions
from rule_checks import Case, Problem, inner, normal, uniform
from support_table import PAGE, VERSIONS, classified, page

import wengert as wg

FUNCTIONS = public_functions()
DIFFERENTIATED, OTHERS, _ = classified()
ARGUMENTS = {
    "x": normal(4), "y": normal(4), "u": normal(3), "v": normal(3), "p": uniform(0.1, 0.9, 4),
    "z": normal(4, dtype=complex), "A": normal(3, 4), "S": normal(3, 3), "T": normal(2, 2, 2),
    "s": normal(),
}  # fmt: skip
IS_PAGES_VERSION = VERSIONS in PAGE.read_text(encoding="utf-8")


def after(function, array, *args):
    array = array.copy()
    function(array, *args)
    return array


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("key", DIFFERENTIATED, ids=".".join)
def test_function_is_differentiated(key):
    text = CALLS[key]
    names = [name for name in ARGUMENTS if name in re.findall(r"\w+", text)]
    function = eval(
        f"lambda {', '.join(names)}: {text}", {"f": FUNCTIONS[key], "np": np, "after": after}
    )
    case = Case(text, function, *(ARGUMENTS[name] for name in names))
    problem = Problem(case, np.random.default_rng(0))
    pulled = wg.pullback(problem.f)(problem.x, problem.w)
    expected = inner(problem.w, problem.difference(problem.f))
    assert abs(expected) > 1e-6
    assert inner(pulled, problem.v) == pytest.approx(expected, rel=1e-6)


def test_share_of_numpy():
    assert len(DIFFERENTIATED) >= 0.95 * (len(DIFFERENTIATED) + len(OTHERS))
    assert not CALLS.keys() & (NO_DERIVATIVE.keys() | LEFT_OUT.keys())


@pytest.mark.skipif(not IS_PAGES_VERSION, reason="the page is for other versions")
def test_page_is_up_to_date():
    assert set(OTHERS) <= LEFT_OUT.keys()
    assert PAGE.read_text(encoding="utf-8") == page(), "run `make docs`"
