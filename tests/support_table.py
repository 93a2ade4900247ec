"""Writes docs/supported.md from the tables of rules: `make docs`."""

import importlib
import itertools
import textwrap
from pathlib import Path

import numpy as np
import scipy
from numpy_functions import CALLS, LEFT_OUT, NO_DERIVATIVE, public_functions
from scipy import stats

from wengert.capture.builtins import BUILTINS
from wengert.library.registry import rule_for
from wengert.library.stats.family import FAMILIES
from wengert.library.values import Method

PAGE = Path(__file__).parent.parent / "docs" / "supported.md"
VERSIONS = f"NumPy {np.__version__} and SciPy {scipy.__version__}"
SUBPACKAGES = """
    fft fftpack integrate interpolate linalg ndimage optimize signal sparse sparse.linalg spatial
    spatial.distance special stats""".split()


def has_rule(thing):
    return rule_for(thing) is not None or (type(thing).__hash__ is not None and thing in BUILTINS)


def classified():
    """NumPy's functions: those differentiated, those left out, and those with no derivative."""
    functions = public_functions()
    constant = [key for key in functions if key in NO_DERIVATIVE]
    differentiated = [key for key in functions if key in CALLS]
    left_out = [key for key in functions if key not in NO_DERIVATIVE and key not in CALLS]
    return differentiated, left_out, constant


def _paragraph(title, names):
    text = f"{title}: {', '.join(names)}"
    return textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)


def _short(key):
    return f"`{'.'.join(key).removeprefix('numpy.')}`"


def _by_reason(keys, reasons):
    grouped = {}
    for key in keys:
        grouped.setdefault(reasons.get(key, "it has not been examined"), []).append(_short(key))
    return grouped


def _numpy_sections():
    differentiated, left_out, constant = classified()
    functions, meaningful = public_functions(), len(differentiated) + len(left_out)
    rows = [
        ("differentiated", differentiated),
        ("left out", left_out),
        ("with no meaningful derivative", constant),
    ]
    yield "## NumPy"
    yield "\n".join(
        [
            "| public functions | count | share |",
            "| --- | --- | --- |",
            *(f"| {row} | {len(keys)} | {len(keys) / len(functions):.1%} |" for row, keys in rows),
        ]
    )
    yield textwrap.fill(
        f"Of the {meaningful} functions with a meaningful derivative, "
        f"**{len(differentiated) / meaningful:.1%}** are differentiated. A test compares each of "
        "those with finite differences. The count takes in the namespaces that are listed below, "
        "with every alias and the methods of arrays. It leaves out dtypes, exceptions and the "
        "other subpackages, of which `numpy.ma` is supported in part.",
        100,
    )
    yield "### Left out"
    reasons = _by_reason(left_out, LEFT_OUT)
    yield "\n".join(
        [
            "| functions | reason |",
            "| --- | --- |",
            *(f"| {', '.join(names)} | {reason} |" for reason, names in reasons.items()),
        ]
    )
    yield "### Differentiated"
    yield "A name in italics has no rule: NumPy's own Python is traced."
    for prefix, keys in itertools.groupby(differentiated, lambda key: key[0]):
        names = []
        for key in keys:
            thing = Method(key[1]) if prefix == "numpy.ndarray" else functions[key]
            names.append(f"`{key[1]}`" if has_rule(thing) else f"*`{key[1]}`*")
        yield _paragraph(f"**{prefix}**", names)
    yield "### No meaningful derivative"
    for reason, names in _by_reason(constant, NO_DERIVATIVE).items():
        yield _paragraph(reason[0].upper() + reason[1:], names)


def _entry(name, thing):
    """A function's name, or that of a class with its methods that have rules; or None."""
    if isinstance(thing, stats.rv_continuous | stats.rv_discrete):
        return None  # They share their methods, and have a paragraph of their own.
    is_generator = type(thing).__module__.startswith("scipy.stats")  # Like `multivariate_normal`.
    cls = thing if isinstance(thing, type) else type(thing) if is_generator else object
    candidates = [x for x in dir(cls) if x == "__call__" or not x.startswith("_")]
    methods = [f"`{x}`" for x in candidates if has_rule(getattr(cls, x, None))]
    if methods:
        return f"`{name}` ({', '.join(methods)})"
    return f"`{name}`" if has_rule(thing) else None


def _scipy_sections():
    yield "## SciPy"
    yield (
        "These have rules. Other functions are differentiated if their Python leads only to these\n"
        "and to NumPy."
    )
    modules = [importlib.import_module(f"scipy.{name}") for name in SUBPACKAGES]
    for module in modules:
        entries = [_entry(name, getattr(module, name)) for name in sorted(set(module.__all__))]
        if any(entries):
            yield _paragraph(f"**{module.__name__}**", filter(None, entries))
    names = [name for name in sorted(stats.__all__) if type(getattr(stats, name)) in FAMILIES]
    title = "**Distributions** with their own formulas, frozen or not"
    yield _paragraph(title, [f"`{name}`" for name in names])


def page():
    introduction = (
        f"`make docs` generated this page from the rules, under {VERSIONS}.\n"
        "[Limits](limits.md) has the options that are refused, and the errors."
    )
    parts = ["# Supported functions", introduction, *_numpy_sections(), *_scipy_sections()]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
