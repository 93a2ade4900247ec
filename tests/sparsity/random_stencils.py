"""Random programs with sparse derivatives. A missing entry would show against the dense one.

python tests/sparsity/random_stencils.py FIRST COUNT
"""

import random
import sys
import warnings

import numpy as np
from scipy import sparse

import wengert as wg

N = 48
VECTORS = [
    "{v}",
    "np.roll({v}, {k})",
    "np.sin({v})",
    "{v} * {w}",
    "{v} - 2 * {w}",
    "{v}[index]",
    "{v}[::-1]",
    "np.where({v} > 0, {w}, np.roll({v}, 1))",
    "np.where(flags, {v}, 0.5)",
    "np.maximum({v}, {w})",
    "np.pad({v}, 1)[2:]",
    "np.repeat({v}[::2], 2)",
    "np.bincount(index, {v}, N)",
    "band @ {v}",
    "{v}.reshape(6, 8).T.ravel()",
    "np.cumsum({v}.reshape(-1, 2), 1).ravel()",
    "{v} * {w}[{k}]",
    "np.concatenate([{v}[{k}:], {w}[:{k}]])",
    "p[:, {c}]",
    "(p * p).sum(1)",
    "np.abs({v}) / (2 + {w} ** 2)",
    "{v} * (np.arange(N) % 3)",
    "np.sort({v}.reshape(-1, 3), 1).ravel()",
    "{v} * data",
    "p.max(1)",
    "np.interp(data, np.linspace(-1, 1, N), {v})",
    "(p @ turn)[:, {c}]",
    "p.ravel()[{c}::3]",
]
STATEMENTS = [
    "{v} = {e} * 1.0",
    "{v} += {e}",
    "{v}[{k}:] = ({e})[:-{k}]",
    "{v}[::3] *= ({e})[1::3]",
    "{v}[index[:9]] = ({e})[:9]",
    "np.add.at({v}, index, {e})",
    "{v}[{k}] = ({e})[:20].sum()",
    "m = {w} > 0\n{v}[m] = np.cos(({e})[m])",
    "{v}[flags] = {w}[flags] ** 2",
    "p[:, {c}] = {e}",
    "p = p * ({e})[:, None]",
    "p = np.cross(p, p[index])",
    "p[1:, :2] += p[:-1, 1:] * 0.5",
    "p = np.column_stack([{v}, {e}, {w}])",
    "{v}[{k}] = {w}[np.argmax({v}[:4])]",
    "{v}, {w} = {w}, {v}",
    "m = {w} > 0\n{v}[0] = np.sum({w}[m] * np.arange(m.sum()))",
]
SCALARS = [
    "{v}[i] = {w}[i - 1] * {v}[i]",
    "{v}[index[i]] += {w}[i] ** 2",
    "{v}[i] = np.sin(p[i] @ p[i - 1])",
    "{v}[i] = {w}[i // 4 * 4 : i].sum()",
    "p[i, {c}] = {v}[i]",
    "{v}[i] = {w}[i - int({w}[i] > 0)]",
    "if i % 2:\n    {v}[i] = {w}[i - 1] ** 2",
]
HEADS = ["for i in range(1, N, {k}):", "for i in range(N - 1, 40, -1):"]
CONDITIONS = ["{v}[i] > 0", "flags[i]", "data[i] > 0", "index[i] % 2"]


def source(rng):
    def filled(choices, depth=2):
        text = rng.choice(choices)
        inner = filled(VECTORS, depth - 1) if depth else "a"
        v, w = rng.choice("abc"), rng.choice("abc")
        w = f"({inner})" if choices is VECTORS and depth and rng.random() < 0.4 else w
        return text.format(v=v, w=w, e=inner, k=rng.randint(1, 5), c=rng.randrange(3))

    def indented(*parts):
        return "\n".join("    " + line for part in parts for line in part.split("\n"))

    def in_a_loop():
        kind = rng.randrange(5)
        if kind < 2:
            return filled(SCALARS)
        arm = "break" if kind == 2 else filled(SCALARS)
        other = f"\nelse:\n{indented(filled(SCALARS))}" if kind == 3 else ""
        return f"if {filled(CONDITIONS)}:\n{indented(arm)}{other}"

    def statement(depth):
        kind = rng.randrange(8) if depth else 7

        def block():
            return indented(*(statement(depth - 1) for _ in range(rng.randint(1, 2))))

        if kind < 2:
            return f"{filled(HEADS)}\n{indented(in_a_loop(), in_a_loop())}"
        if kind == 2:
            other = f"\nelse:\n{block()}" if rng.random() < 0.6 else ""
            return f"if {filled(CONDITIONS).replace('[i]', '[3]')}:\n{block()}{other}"
        if kind == 3:
            return f"for _ in range(3):\n{block()}"
        if kind == 4:
            s = f"s{depth}"
            return f"{s} = abs(x[1])\nwhile {s} < 1:\n{block()}\n    {s} = {s} + 0.4"
        return filled(STATEMENTS)

    depth = rng.choice([0, 1, 1, 2])
    start = "a, b, c = x[:N] * 1, x[N : 2 * N] * 1, np.ones(N)\np = x[2 * N :].reshape(N, 3) * 1"
    body = [statement(depth) for _ in range(rng.randint(1, 5))]
    end = "return np.concatenate([a, b + c, p.ravel()])"
    return "def f(x, index, flags, data):\n" + indented(start, *body, end)


def check(seed):
    rng = np.random.default_rng(seed)
    band = sparse.diags_array([1.0, 2.0], offsets=[-2, 0], shape=(N, N)).tocsr()
    namespace = {"np": np, "N": N, "band": band, "turn": rng.normal(size=(3, 3))}
    exec(source(random.Random(seed)), namespace)
    f = namespace["f"]
    if seed % 3 == 0:
        operator, function, options = wg.hessian, lambda *args: np.sum(np.sin(f(*args))), {}
    else:
        operator, function = wg.jacobian, f
        options = {"mode": ("auto", "forward", "reverse")[seed % 5 % 3]}
    backend = "native" if seed % 3 == 1 or seed % 7 == 0 else "numpy"
    found = wg.jit(operator(function, sparse=True, **options), backend=backend)
    dense = wg.jit(operator(function), backend="numpy")
    for trial in range(3):
        if trial != 1:
            index, flags = rng.integers(0, N, N), rng.random(N) < 0.5
        args = rng.uniform(-1, 1, 5 * N), index, flags, rng.uniform(-1, 1, N)
        expected = dense(*args)
        tolerance = 1e-9 * max(1, np.abs(expected).max())
        np.testing.assert_allclose(found(*args).toarray(), expected, atol=tolerance)


if __name__ == "__main__":
    warnings.simplefilter("ignore", wg.RetraceWarning)
    first, count = map(int, sys.argv[1:])
    failures = 0
    for seed in range(first, first + count):
        try:
            check(seed)
        except Exception as error:
            print(f"seed {seed}: {type(error).__name__}: {' '.join(str(error).split())[:200]}")
            print(source(random.Random(seed)))
            failures += 1
    sys.exit(bool(failures))
