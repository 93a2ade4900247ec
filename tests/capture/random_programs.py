"""A seeded generator of programs with loops, branches, exits, views, swaps and state.

For a longer search: `python tests/capture/random_programs.py FIRST_SEED COUNT DEPTH`.
"""

import copy
import math
import random
import sys
import warnings

import numpy as np

import wengert as wg


class State:
    def __init__(self, n):
        self.level = 0.25
        self.calls = 0
        self.field = np.linspace(-1, 1, n)
        self.table = {"gain": 0.5}

    def relax(self, value):
        self.calls += 1
        self.level = 0.5 * self.level + math.sin(value)
        return self.level


class Writer:
    def __init__(self, seed, depth):
        self.depth = depth  # Of loops and branches within each other.
        self.rng = random.Random(seed)
        self.n = self.rng.choice([6, 7, 70])  # On the stack, and on the heap.
        self.counters = []  # The integers in scope, all in range(5).
        self.loops = 0
        self.names = 0

    def pick(self, *options):
        chosen = self.rng.choice(options)
        return chosen() if callable(chosen) else chosen

    def index(self):
        options = [str(self.rng.randrange(-3, 5)), f"picks[{self.rng.randrange(4)}]"]
        for i in self.counters:
            options += [i, i, f"{i} - 1", f"({i} * 2) % 5", f"-{i}", f"picks[{i}]"]
        return self.pick(*options)

    def bound(self):
        return self.pick(*self.counters, *self.counters, "2", "4", "picks[0]")

    def array(self):
        return self.pick("a", "a", "b", "b", "c", "state.field")

    def variable(self):
        return self.pick("s", "t", "u", "s", "t", "state.level", "state.table['gain']")

    def scalar(self, depth=1):
        if depth == 0:
            return self.pick(
                self.variable,
                lambda: f"{self.array()}[{self.index()}]",
                lambda: f"x[{self.index()}]",
                lambda: f"M[{self.index()}, {self.index()}]",
                lambda: self.pick("0.3", "p", *self.counters),
            )

        def part():
            return self.scalar(depth - 1)

        k = self.bound()
        return self.pick(
            lambda: f"np.sin({part()} + {part()})",
            lambda: f"math.cos({part()}) * {self.scalar(0)}",
            lambda: f"np.tanh({part()} * {part()})",
            lambda: f"0.5 * ({part()} - {part()})",
            lambda: f"max({part()}, {part()} + 0.013)",
            lambda: f"({part()} if {self.condition()} else {part()})",
            lambda: f"np.mean({self.vector(0)})",
            lambda: f"0.3 * ({self.array()}[:{k}] @ M[{self.index()}, :{k}])",
            lambda: f"0.1 * sum(np.sin(z) * {self.scalar(0)} for z in {self.array()}[:5])",
            lambda: f"np.sum(np.sin({self.array()}[x > 0.1])) / {self.n}",
            lambda: f"state.relax({part()})",
            part,
        )

    def vector(self, depth=1):
        if depth == 0:
            return self.pick(self.array, "x", lambda: f"M[{self.index()}]", "x[::-1]")
        return self.pick(
            lambda: f"np.sin({self.vector(0)}) * np.cos({self.scalar(0)})",
            lambda: f"0.5 * ({self.vector(0)} + {self.vector(0)})",
            lambda: f"np.where(x > 0.2, {self.vector(0)}, np.cos({self.vector(0)}))",
            lambda: f"{self.vector(0)}.copy()",
        )

    def condition(self):
        options = [f"{self.scalar(0)} > {self.rng.uniform(-0.5, 0.8):.4f}" for _ in range(3)]
        options += [f"{i} % 2 == 0" for i in self.counters] + [f"{i} > 2" for i in self.counters]
        first, second = self.pick(*options), self.pick(*options)
        return self.pick(first, first, f"{first} and {second}", f"not {first} or {second}")

    def simple(self):
        one, other = self.rng.sample(["a", "b", "c"], 2)
        k, array = self.bound(), self.array()
        return self.pick(
            lambda: f"{self.variable()} = {self.scalar()}",
            lambda: f"{self.variable()} = {self.scalar()}",
            lambda: f"{self.variable()} += 0.2 * np.sin({self.scalar()})",
            lambda: f"{array}[{self.index()}] = {self.scalar()}",
            lambda: f"{array}[{self.index()}] -= 0.2 * np.sin({self.scalar(1)})",
            lambda: f"M[{self.index()}, {self.index()}] *= np.cos({self.scalar(1)})",
            lambda: f"M[{self.index()}] = {self.vector()}",
            lambda: f"{array}[1:] = 0.5 * ({self.array()}[:-1] + {self.array()}[1:])",
            lambda: f"{array}[:{k}] *= np.cos({self.array()}[1 : {k} + 1])",
            lambda: f"{array}[picks] = np.sin({self.array()}[:5])",
            lambda: f"{array}[x < 0] = {self.scalar(0)}",
            lambda: f"{array} *= np.cos({self.vector()})",
            lambda: f"{one} = {self.vector()}",
            lambda: f"{one} = {self.vector()}",
            lambda: f"{one}, {other} = {other}, {one}",
            lambda: self.pick("a, b, c = b, c, a", "s, t = t, s", "count += 2"),
            lambda: self.pick(f"{one} = {other}", f"{one} = {other}[::-1]", f"{one} = M[{k}]"),
            lambda: self.pick(
                f"pair = [pair[1], {self.scalar(1)}]", "pair[0] = s", "twin = pair", "t = twin[0]"
            ),
            lambda: f"M.reshape(-1)[{self.index()}] = {self.scalar(1)}",
            lambda: self.pick(f"log.append({self.scalar(1)})", f"rows.append({self.vector()})"),
            lambda: self.pick(
                f"rows.append({one})", "s = log[-1]", "t = rows[-1][0]", "count += 1"
            ),
        )

    def block(self, depth):
        count = self.rng.randint(1, 3)
        return ["    " + line for _ in range(count) for line in self.statement(depth)]

    def statement(self, depth):
        if depth == 0 or self.rng.random() < 0.45:
            return [self.simple()]
        forms = [self.loop, self.loop, self.loop, self.branch, self.branch, self.exit, self.attempt]
        return self.rng.choice(forms)(depth - 1)

    def branch(self, depth):
        lines = [f"if {self.condition()}:", *self.block(depth)]
        return lines + (["else:", *self.block(depth)] if self.rng.random() < 0.5 else [])

    def exit(self, depth):
        leave = self.pick("return s + np.mean(a)", *["break", "continue"] * 2 * bool(self.loops))
        return [f"if {self.condition()}:", f"    {self.simple()}", f"    {leave}"]

    def attempt(self, depth):
        risky = self.pick(
            f"t = math.sqrt({self.scalar(0)} + 0.4137)",
            f"t = a[{self.index()} + {self.n - 3}]",
            f"assert {self.condition()}",
        )
        handler = "except (ValueError, IndexError, AssertionError):"
        return ["try:", f"    {self.simple()}", f"    {risky}", handler, *self.block(depth)]

    def loop(self, depth):
        self.names += 1
        i = f"i{self.names}"
        heading = self.pick(
            [f"for {i} in range(5):"],
            [f"for {i} in range(4, -1, -1):"],
            [f"for {i} in range({self.bound()}):"],
            [f"for {i} in range({self.bound()}, 5):"],
            [f"for {i}, u in enumerate({self.array()}[:5]):"],
            [f"for {i}, u in zip(picks, x):"],
            [f"{i} = -1", f"while {i} < 4 and {self.scalar(0)} < 0.9137:", f"    {i} += 1"],
        )
        self.counters.append(i)
        self.loops += 1
        body = self.block(depth)
        self.counters.pop()
        self.loops -= 1
        return [*heading, *body, *(["else:", *self.block(0)] if self.rng.random() < 0.1 else [])]

    def program(self):
        body = self.loop(self.depth - 1) + self.statement(self.depth - 1)
        lines = [
            "a, b, c = np.sin(x), x * p, np.zeros(len(x))",
            "M = np.cos(x[:5, None] - x)",
            "s, t, u, count, log, rows = 0.0, x[0], p, 0, [p], [x]",
            "pair = twin = [p, x[1]]",
            *body,
            "arrays = a + b * b + c * x + np.sin(state.field) + np.array(rows).mean(0)",
            "scalars = s + t * u + state.level * state.table['gain'] + sum(log) + count * p",
            "scalars += pair[0] * pair[1] + np.sin(twin[0])",
            "return np.mean(arrays * np.cos(np.arange(len(x)))) + np.mean(M * M) + scalars",
        ]
        return "\n    ".join(["def f(x, p, picks, state):", *lines])


def assert_same_state(ours, theirs):
    assert ours.calls == theirs.calls
    for get in (lambda s: s.level, lambda s: s.field, lambda s: s.table["gain"]):
        assert isinstance(get(ours), np.ndarray | float | int | np.number)
        np.testing.assert_allclose(get(ours), get(theirs), rtol=1e-9, atol=1e-12)


def check(seed, depth):
    """Values and outside state against plain Python, and derivatives against differences."""
    writer, backend = Writer(seed, depth), "native" if seed % 11 == 0 else "numpy"
    namespace = {"np": np, "math": math}
    exec(writer.program(), namespace)
    f, n, rng = namespace["f"], writer.n, np.random.default_rng(seed)

    def draw():
        return rng.uniform(-1, 1, n), rng.uniform(0.2, 0.9), rng.integers(0, 5, 5), State(n)

    memory = 0 if seed % 5 == 1 else 2**30  # With none to spare, every loop keeps checkpoints.
    reverse = wg.prepare(wg.value_and_grad(f), *draw(), backend=backend, memory=memory)
    forward = wg.jit(wg.pushforward(f), backend=backend)
    second = wg.jit(wg.hvp(f), backend=backend)
    for trial in range(2):
        (x, *args), v = draw(), rng.normal(size=n)
        ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
        value, gradient = reverse(x, *ours)
        np.testing.assert_allclose(value, f(x.copy(), *theirs), rtol=1e-9, atol=1e-12)
        assert_same_state(ours[-1], theirs[-1])
        if backend == "native" and trial == 0:
            reference = wg.jit(wg.grad(f), backend="numpy")(x, *copy.deepcopy(args))
            np.testing.assert_allclose(gradient, reference, rtol=1e-9, atol=1e-11)

        left, right = (x + h * v for h in (-1e-7, 1e-7))
        below, above = (f(point.copy(), *copy.deepcopy(args)) for point in (left, right))
        if abs(above - 2 * value + below) > 1e-11:
            continue  # A branch or a kink lies between.
        np.testing.assert_allclose(gradient @ v, (above - below) / 2e-7, rtol=1e-5, atol=1e-6)
        if trial == 0 and seed % 4 == 1:
            pushed = forward(x, v, *copy.deepcopy(args))
            np.testing.assert_allclose(pushed, gradient @ v, rtol=1e-9, atol=1e-11)
        elif trial == 0 and seed % 8 == 2:
            below, above = (reverse(point, *copy.deepcopy(args))[1] for point in (left, right))
            product = second(x, v, *copy.deepcopy(args))
            np.testing.assert_allclose(product, (above - below) / 2e-7, rtol=1e-4, atol=1e-5)


if __name__ == "__main__":
    warnings.simplefilter("ignore", wg.RetraceWarning)
    first, count, depth = map(int, sys.argv[1:])
    failed = 0
    for seed in range(first, first + count):
        try:
            check(seed, depth)
        except Exception as error:
            failed += 1
            print(f"seed {seed}: {type(error).__name__}: {' '.join(str(error).split())[:200]}")
    print(f"{count - failed} passed, {failed} failed")
