"""Random programs on arrays large enough to be fused, vectorised and shared among threads.

`python tests/native/random_kernels.py FIRST COUNT` runs a longer search.
"""

import random

import numpy as np
from searching import assert_agree, search

import wengert as wg

STATEMENTS = [
    "{a} = np.sin({b}) * {c}",
    "{a} = 0.5 * {b} + np.tanh({c})",
    "{a} = np.where({b} > 0.3, {c}, -{b})",
    "{a} = {b}[::-1] * 0.9",
    "{a} = np.roll({b}, 1, 1) - 0.5 * {c}",
    "{a} = np.cos({b}.ravel()).reshape(m, n)",
    "{a} = {b} - {c}.mean(0) * {b}.mean(1)[:, None]",
    "{a} = np.tanh({b} @ w)",
    "{a} = np.tanh(w @ {b}.T).T + 0.1 * {c}",
    "{a}, {b} = {b}, {a}",
    "{a} *= np.cos({b})",
    "{a} += 0.1 * {b}[:, ::-1]",
    "{a}[1:-1, 1:-1] = 0.3 * ({b}[2:, 1:-1] + {b}[1:-1, :-2] - {c}[:-2, 2:])",
    "{a}[1:] -= 0.2 * {b}[:-1] * {c}[1:]",
    "{a}[:, 3:] += 0.2 * np.sin({b}[:, :-3])",
    "{a}[: m // 2] = np.sin({b}[-(m // 2) :])",
    "{a}[k] = {b}[k + 1] * {c}[2, 3]",
    "{a}[order] = 0.5 * {b}",
    "np.add.at({a}, order // 2, 0.1 * {b})",
    "kept[k] = np.sin({b})",
    "kept[k] += {b} * {c}",
    "{a} = 0.5 * kept[k] + 0.1 * kept[k - 1]",
    "total = total + np.mean({b} * {c})",
]


def source_of(rng):
    def statements(count, indent):
        names = (dict(zip("abc", rng.choices("abc", k=3))) for _ in range(count))
        return [indent + rng.choice(STATEMENTS).format(**chosen) for chosen in names]

    return "\n    ".join(
        [
            "def f(x, w, order):",
            "(m, n), k, total = x.shape, 0, 0.0",
            "a, b, c, kept = x.copy(), x * x, np.cos(x), np.zeros((5, *x.shape))",
            *statements(3, ""),
            "for k in range(5):",
            *statements(6, "    "),
            *statements(2, ""),
            "return total + np.sum(a * b + np.sin(c)) + np.sum(kept * x), (a, b, c)",
        ]
    )


def check(seed):
    rng, draws = random.Random(seed), np.random.default_rng(seed)
    shape = rng.choice([(24, 33), (21, 45), (40, 32), (200, 5), (150, 131)])
    exec(source := source_of(rng), members := {"np": np})
    f, x = members["f"], draws.random(shape)
    w, order = draws.normal(size=shape[1:] * 2) / shape[1], draws.permutation(shape[0])
    g = wg.value_and_grad(f, (0, 1), has_aux=True)
    (value, arrays), gradients = wg.jit(g)(x, w, order)
    expected = f(x, w, order)
    reference = wg.jit(g, backend="numpy")(x, w, order)[1]
    wanted = expected[0], *expected[1], *reference
    assert_agree((value, *arrays, *gradients), wanted, 1e-10, source)


if __name__ == "__main__":
    search(check)
