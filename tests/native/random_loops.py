"""Random loops over numbers, many of whose trips can run side by side in vector lanes.

`python tests/native/random_loops.py FIRST COUNT` runs a longer search.
"""

import math
import random

import numpy as np
from searching import assert_agree, search

import wengert as wg

READS = [
    *["x[{i}]"] * 6,
    *["t", "u", "t", "u", "0.25", "i / 64", "float(round(3 * t))"],
    *["points[{i}, 1]", "points[{i}][2]", "grid[k, {i}]", "grid[{i}, k]"],
    "np.sum(points[{i}] * points[k])",
]
DEPENDENT_READS = ["a[{i}]", "a[i]", "a[i]", "forces[i, 0]", "0.01 * total", "0.01 * moment[1]"]
INDICES = ["i", "i", "i", "i + 1", "i - 1", "n - 1 - i", "i // 2", "order[i]", "k", "(3 * i) % n"]
TERMS = ["{r}", "{r} * {r}", "{r} - {r}", "math.sin({r})", "max({r}, {r} + 0.1)", "abs({r} - 0.4)"]
CONDITIONS = ["{r} > 0.45", "i % 3 == 1", "k == 1", "{i} < 20", "order[i] > i"]
STATEMENTS = [
    "t = {e}",
    "u = {e}",
    "total += {e}",
    "total -= {e}",
    "count += 1",
    "count += {i}",
    "wave += np.exp(1j * ({e}))",
    "moment += points[{i}] * ({e})",
    "moment[1] -= {e}",
    "a[{i}] = {e}",
    "a[{i}] += {e}",
    "a[i] *= {e}",
    "np.add.at(a, {i}, {e})",
    "forces[{i}] = points[{i}] * ({e})",
    "forces[i] += points[{i}] - points[k]",
    "forces[{i}, 2] = {e}",
    "if i + 3 < n: total += x[i + 3]",
    "if i + 3 < n: a[i + 3] = {e}",
    "if order[i] < n // 2: total += x[2 * order[i]] ** 2",
]
RANGES = ["range(n - 1)", "range(1, n - 1)", "range(k + 1, n - 1)", "range(n - 2, 0, -1)"]


def source_of(rng):
    pools = {"e": TERMS, "i": INDICES, "r": READS + rng.choice([[], [], DEPENDENT_READS])}

    def filled(text):
        head, opens, rest = text.partition("{")
        return head + filled(rng.choice(pools[rest[0]]) + rest[2:]) if opens else text

    def block(count, indent):
        for _ in range(count):
            if len(indent) < 16 and rng.random() < 0.25:
                yield f"{indent}if {filled(rng.choice(CONDITIONS))}:"
                yield from block(rng.randint(1, 2), indent + "    ")
                if rng.random() < 0.5:
                    yield f"{indent}else:"
                    yield from block(1, indent + "    ")
            else:
                yield indent + filled(rng.choice(STATEMENTS))

    return "\n    ".join(
        [
            "def f(x, order):",
            "n, total, count, wave = len(x), 0.0, 0, 0j",
            "points, grid = np.stack([x, x * x, 1 - x], 1), np.outer(x, 1 + x)",
            "a, forces, moment = np.cos(x), np.zeros((n, 3)), np.zeros(3)",
            "for k in range(3):",
            f"    for i in {rng.choice(RANGES)}:",
            "        t, u = x[i], 0.5",
            *block(rng.randint(1, 4), " " * 8),
            "loss = total + wave.imag + a @ np.sin(a) + np.sum(forces**2) + moment @ moment",
            "return loss, (total, count, wave, a, forces, moment)",
        ]
    )


def check(seed):
    rng, draws = random.Random(seed), np.random.default_rng(seed)
    exec(source := source_of(rng), members := {"np": np, "math": math})
    f, n = members["f"], rng.choice([24, 33, 47])
    g = wg.value_and_grad(f, has_aux=True)
    native, reference = wg.jit(g), wg.jit(g, backend="numpy")
    for _ in range(2):
        x, order = draws.random(n), draws.integers(n, size=n)
        (value, state), gradient = native(x, order)
        expected = f(x, order)
        wanted = expected[0], *expected[1], reference(x, order)[1]
        assert_agree((value, *state, gradient), wanted, 1e-11, source)


if __name__ == "__main__":
    search(check)
