"""Programs of primitives with arguments to try them on, and the transforms between them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wengert.backends.reference import Interpreted
from wengert.ir import ArrayType, Atom, Scope, Var, append, build, define, inline
from wengert.ir.verifier import verify
from wengert.primitives.elementwise import identity
from wengert.transforms.batch import batch
from wengert.transforms.dataflow import prune
from wengert.transforms.forward import jvp
from wengert.transforms.reverse import transpose
from wengert.transforms.strong_zeros import with_strong_zeros


def is_inexact(x):
    return x.dtype.kind in "fc"


def inexact(values):
    return [x for x in values if is_inexact(x)]


def as_list(results):
    return list(results) if isinstance(results, list | tuple) else [results]


@dataclass(frozen=True)
class Trial:
    emit: Callable[..., list[Atom]]
    arguments: list[np.ndarray]

    @cached_property
    def block(self):
        types = [ArrayType(x.shape, x.dtype) for x in self.arguments]
        block = build(types, lambda *params: as_list(self.emit(*params)))
        verify(block)
        return block

    @cached_property
    def interpreted(self):
        return Interpreted(prune(self.block))

    @cached_property
    def results(self):
        return self.interpreted(*self.arguments)

    def pushed(self, tangents, varied=None, masked=False):
        """The tangents of the inexact results. `varied` numbers the arguments that have one."""
        count = len(self.arguments)

        def emit(*params):
            linear = self._linearised(params[:count], varied)
            return _apply(*linear, params[count:], masked)

        return Trial(emit, [*self.arguments, *tangents])

    def pulled(self, cotangents, varied=None, masked=False):
        """The transpose of `pushed`."""
        count = len(self.arguments)

        def emit(*params):
            adjoint = transpose(*self._linearised(params[:count], varied))
            seeds = [Var(param.type) for param in adjoint.params]
            with Scope() as scope:
                results = inline(adjoint, seeds)
            return _apply(scope.ops, seeds, results, params[count:], masked)

        return Trial(emit, [*self.arguments, *cotangents])

    def batched(self, stacks, size):
        """With the arguments that `stacks` numbers replaced by batches."""

        def emit(*params):
            elements = {k: Var(self.block.params[k].type) for k in stacks}
            with Scope() as scope:
                results = inline(self.block, [elements.get(k, x) for k, x in enumerate(params)])
            return batch(scope.ops, {elements[k]: params[k] for k in stacks}, results, size)

        return Trial(emit, [stacks.get(k, x) for k, x in enumerate(self.arguments)])

    def _linearised(self, params, varied):
        inputs = inexact(params) if varied is None else [params[k] for k in varied]
        marked = {x: identity(x) for x in inputs}
        seeds = {x: Var(x.type) for x in marked.values()}
        with Scope() as scope:
            results = inline(self.block, [marked.get(x, x) for x in params])
        ops, tangents = jvp(scope.ops, seeds, inexact(results))
        return ops, list(seeds.values()), tangents


def _apply(ops, seeds, results, directions, masked):
    for seed, direction in zip(seeds, directions, strict=True):
        define(seed, identity, direction)
    for op in with_strong_zeros(ops, seeds) if masked else ops:
        append(op)
    return results


def together(trials):
    """One program that does the work of several."""

    def emit(*params):
        rest = iter(params)
        return [y for t in trials for y in inline(t.block, [next(rest) for _ in t.arguments])]

    return Trial(emit, [x for trial in trials for x in trial.arguments])
