"""Every primitive's rules: the rows of `primitive_rows`, crossed with shared checks."""

import importlib
import itertools
import pkgutil
import zlib
from functools import cached_property

import numpy as np
import pytest
from primitive_programs import Trial, as_list, inexact, is_inexact, together
from primitive_rows import ROWS

import wengert
from wengert.backends.native import compile_program
from wengert.backends.reference import Interpreted
from wengert.ir import Primitive, walk
from wengert.ir.verifier import verify
from wengert.primitives.elementwise import ELEMENTWISE
from wengert.transforms.simplify import simplify

BATCH = 3
STEP = 1e-6
DIFFERENCING_ERROR = 1e-7
ROUNDING = 100  # In epsilons of the largest entry: rows add up to a few hundred terms.


class Case:
    """A row in one dtype."""

    def __init__(self, row, dtype):
        self.row, self.dtype = row, np.dtype(dtype)
        self.name = f"{row.name}-{self.dtype}"

    def rng(self, purpose):
        return np.random.default_rng(zlib.crc32(f"{self.name} {purpose}".encode()))

    @cached_property
    def trials(self):
        rng = self.rng("operands")
        return [
            Trial(self.row.emit, [x.draw(rng, self.dtype) for x in sample])
            for sample in self.row.samples
        ]


def directions(rng, values):
    def like(x):
        re, im = rng.normal(size=(2, *x.shape))
        return np.array(re + 1j * im if x.dtype.kind == "c" else re, x.dtype)

    return [like(x) for x in inexact(values)]


def subsets(items):
    sizes = range(1, len(items) + 1)
    return [chosen for n in sizes for chosen in itertools.combinations(items, n)]


def ways_to_vary(trial):
    return subsets([k for k, x in enumerate(trial.arguments) if is_inexact(x)])


def rounding(trial):
    values = inexact([*trial.arguments, *trial.results])
    return ROUNDING * max((np.finfo(x.dtype).eps for x in values), default=0)


def assert_close(found, expected, tolerance):
    assert len(found) == len(expected)
    for k, (ours, theirs) in enumerate(zip(found, map(np.asarray, expected))):
        assert ours.shape == theirs.shape, f"result {k}"
        if is_inexact(ours):
            allowed = tolerance * np.max(abs(theirs), initial=1)
            assert np.max(abs(ours - theirs), initial=0) <= allowed, f"result {k}"
        else:
            np.testing.assert_array_equal(ours, theirs, f"result {k}")


def assert_types(trial):
    assert [(y.shape, y.dtype) for y in trial.results] == [y.type for y in trial.block.results]


def assert_jvp_is_the_slope(trial, function, varied, rng):
    tangents = directions(rng, [trial.arguments[k] for k in varied])

    def moved(step):
        point = [
            x.astype(np.result_type(x, float)) if is_inexact(x) else x for x in trial.arguments
        ]
        for k, tangent in zip(varied, tangents):
            point[k] = point[k] + step * tangent.astype(point[k].dtype)
        return inexact(as_list(function(*point)))

    pushed = trial.pushed(tangents, varied)
    assert_types(pushed)
    assert [t.type for t in pushed.block.results] == [y.type for y in inexact(trial.block.results)]
    slopes = [(ahead - behind) / (2 * STEP) for ahead, behind in zip(moved(STEP), moved(-STEP))]
    assert_close(pushed.results, slopes, max(DIFFERENCING_ERROR, rounding(trial)))


def assert_adjoint(trial, varied, rng):
    v = directions(rng, [trial.arguments[k] for k in varied])
    w = directions(rng, trial.results)
    pulled = trial.pulled(w, varied)
    assert_types(pulled)
    assert [(x.shape, x.dtype) for x in pulled.results] == [(x.shape, x.dtype) for x in v]
    terms = [(a * b).real.ravel() for a, b in zip(w, trial.pushed(v, varied).results)]
    terms += [-(a * b).real.ravel() for a, b in zip(v, pulled.results)]
    terms = np.concatenate(terms, dtype=float)
    assert abs(terms.sum()) <= rounding(trial) * max(1, np.linalg.norm(terms))


def both_modes(trial, rng, **options):
    if not inexact(trial.arguments) or not inexact(trial.results):
        return []
    return [
        trial.pushed(directions(rng, trial.arguments), **options),
        trial.pulled(directions(rng, trial.results), **options),
    ]


def value_and_type(case):
    for trial in case.trials:
        assert_types(trial)
        expected = as_list(case.row.numpy(*trial.arguments))
        assert [y.dtype for y in trial.results] == [y.dtype for y in expected]
        assert_close(trial.results, expected, rounding(trial))


def jvp_matches_differences(case):
    rng, function = case.rng("jvp"), case.row.differentiates_as or case.row.numpy
    for trial in case.trials:
        for varied in ways_to_vary(trial):
            assert_jvp_is_the_slope(trial, function, varied, rng)


def transpose_is_adjoint(case):
    rng = case.rng("transpose")
    for trial in case.trials:
        for varied in ways_to_vary(trial):
            assert_adjoint(trial, varied, rng)


def second_order(case):
    """Both modes over both modes, varying the inner direction as well as the point."""
    rng = case.rng("second order")
    for trial in case.trials:
        for derivative in both_modes(trial, rng):
            everything = [k for k, x in enumerate(derivative.arguments) if is_inexact(x)]
            assert_jvp_is_the_slope(derivative, derivative.interpreted, everything, rng)
            assert_adjoint(derivative, everything, rng)


def strong_zeros(case):
    """Masks change no finite derivative, and make a zero seed give 0 even at a point of NaNs."""
    for trial in case.trials:
        plain, masked = (both_modes(trial, case.rng("seeds"), masked=m) for m in (False, True))
        for a, b in zip(plain, masked):
            assert_close(b.results, a.results, rounding(trial))
            if not case.row.stops_at_nan:
                point = [np.full_like(x, np.nan) if is_inexact(x) else x for x in trial.arguments]
                zeros = map(np.zeros_like, b.arguments[len(point) :])
                assert not any(np.any(y) for y in b.interpreted(*point, *zeros))


def assert_batch_is_a_loop(trial, stacks):
    batched = trial.batched(stacks, BATCH)
    assert_types(batched)
    elements = [
        trial.interpreted(
            *(stacks[k][i] if k in stacks else x for k, x in enumerate(trial.arguments))
        )
        for i in range(BATCH)
    ]
    assert_close(batched.results, [np.stack(ys) for ys in zip(*elements)], rounding(trial))


def batches(case, sample, rng):
    return {
        k: np.stack([x.draw(rng, case.dtype) for _ in range(BATCH)])
        for k, x in enumerate(sample)
        if x.batchable
    }


def batch_matches_a_loop(case):
    rng = case.rng("batch")
    for sample, trial in zip(case.row.samples, case.trials):
        stacks = batches(case, sample, rng)
        for chosen in subsets(stacks):
            assert_batch_is_a_loop(trial, {k: stacks[k] for k in chosen})
        for derivative in both_modes(trial, rng):  # As a Jacobian does.
            seeds = list(enumerate(derivative.arguments))[len(sample) :]
            assert_batch_is_a_loop(
                derivative, {k: np.stack(directions(rng, [x] * BATCH)) for k, x in seeds}
            )


def back_ends_agree(case):
    """Values and derivatives, simplified and then interpreted or compiled."""
    rng = case.rng("back ends")
    # Compiling is dear, so only float64 has its derivatives compiled at every size.
    largest = max(reversed(case.trials), key=lambda trial: sum(x.size for x in trial.arguments))
    derived = case.trials if case.dtype == np.float64 else [largest]
    trials = [*case.trials, *(t for trial in derived for t in both_modes(trial, rng))]
    if case.dtype == np.float64:
        trials.append(case.trials[0].batched(batches(case, case.row.samples[0], rng), BATCH))
    whole = together(trials)
    program = simplify(whole.block)
    verify(program)
    for run in (Interpreted(program), compile_program(program)):
        arguments = [x.copy() for x in whole.arguments]
        results = run(*arguments)
        assert [y.dtype for y in results] == [y.dtype for y in whole.results]
        assert_close(results, whole.results, rounding(whole))
        assert_close(arguments, whole.arguments, 0)


def checks_for(case):
    checks = [value_and_type, batch_matches_a_loop, back_ends_agree]
    block = case.trials[0].block
    if inexact(block.params) and inexact(block.results):
        checks += [jvp_matches_differences, transpose_is_adjoint, strong_zeros]
        # A program in single precision is too coarse to take differences of.
        if all(x.dtype.char in "dD" for x in inexact([*block.params, *block.results])):
            checks.append(second_order)
    return checks


CASES = [Case(row, dtype) for row in ROWS for dtype in row.dtypes]


@pytest.mark.parametrize(
    ("case", "check"),
    [pytest.param(c, f, id=f"{c.name}-{f.__name__}") for c in CASES for f in checks_for(c)],
)
def test_rule(case, check):
    check(case)


def descendants(kind):
    return [found for child in kind.__subclasses__() for found in (child, *descendants(child))]


def test_every_primitive_has_a_row():
    for module in pkgutil.walk_packages(wengert.__path__, "wengert."):
        if not {"bridges", "engines"} & set(module.name.split(".")):  # They import JAX and PyTorch.
            importlib.import_module(module.name)
    seen = {op.primitive for c in CASES for trial in c.trials for op in walk(trial.block.ops)}
    kinds = [kind for kind in descendants(Primitive) if kind.__module__.startswith("wengert.")]
    tested_apart = ("wengert.primitives.ruled", "wengert.distributed")  # They hold users' code.
    kinds = [kind for kind in kinds if not kind.__module__.startswith(tested_apart)]
    assert [kind for kind in kinds if not any(isinstance(p, kind) for p in seen)] == []
    assert [name for name, primitive in ELEMENTWISE.items() if primitive not in seen] == []
