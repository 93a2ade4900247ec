"""Operations as one JAX primitive. `custom_jvp` and `custom_vjp` would each give only one mode."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from wengert.bridges.flattening import filled, outline, taken_apart
from wengert.bridges.operations import Call, Operation
from wengert.ir import ArrayType

_primitive = Primitive("wengert")
_primitive.multiple_results = True


@dataclass(eq=False)
class _Site:
    """The primitive's one parameter."""

    call: Call
    types: list[Any] | None = None  # Of the results, once they are known.
    adjoint: tuple[int, Call] | None = None  # For a `jvp`: where its tangents start, and its pull.


def call(operation: Operation, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    arrays, skeleton = taken_apart((args, kwargs), jax.Array)
    made = Call(operation, skeleton)
    results = _primitive.bind(*arrays, site=_Site(made))
    return filled(made.outcome[0], results)


def _type_of(x: Any) -> Any:
    return jax.core.ShapedArray(x.shape, jax.dtypes.canonicalize_dtype(x.dtype))


def _is_inexact(x: Any) -> bool:
    return bool(jnp.issubdtype(x.dtype, jnp.inexact))


def _evaluate(*arrays: Any, site: _Site) -> list[Any]:
    return list(map(jnp.array, site.call.run(list(map(np.asarray, arrays)))))


def _result_types(*operands: Any, site: _Site) -> list[Any]:
    if site.types is None:
        call, given = site.call, [ArrayType(x.shape, x.dtype) for x in operands]
        types, call.outcome[0] = outline(call.operation.function, given, call.arguments)
        site.types = list(map(_type_of, types))
    return site.types


def _called_back(*arrays: Any, site: _Site) -> Any:
    types = _result_types(*arrays, site=site)

    def run(*values: Any) -> list[Any]:
        results = site.call.run(list(map(np.asarray, values)))
        return [y.astype(t.dtype, copy=False) for y, t in zip(results, types, strict=True)]

    return jax.pure_callback(run, [jax.ShapeDtypeStruct(t.shape, t.dtype) for t in types], *arrays)


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], *, site: _Site) -> tuple[Any, Any]:
    results = _primitive.bind(*primals, site=site)
    active = [k for k, v in enumerate(tangents) if type(v) is not ad.Zero and _is_inexact(v)]
    kept = list(map(jax.lax.stop_gradient, site.call.kept(results)))
    options = len(primals), len(kept), active
    types = [_type_of(y) for y in results if _is_inexact(y)]
    adjoint = len(primals) + len(kept), site.call.pulled(*options)
    linear = _Site(site.call.pushed(*options), types, adjoint)
    pushed = iter(_primitive.bind(*primals, *kept, *(tangents[k] for k in active), site=linear))
    return results, [
        next(pushed) if _is_inexact(y) else ad.Zero(_type_of(y).to_tangent_aval()) for y in results
    ]


def _transpose(cotangents: Sequence[Any], *operands: Any, site: _Site) -> list[Any]:
    """The transpose of a linear function is its pull at any point, but for the conjugates."""
    unknown = [k for k, x in enumerate(operands) if ad.is_undefined_primal(x)]
    if site.adjoint and unknown == list(range(site.adjoint[0], len(operands))):
        point, pull = operands[: site.adjoint[0]], site.adjoint[1]
    else:
        point = tuple(
            jnp.zeros(x.aval.shape, x.aval.dtype) if k in unknown else x
            for k, x in enumerate(operands)
        )
        pull = site.call.pulled(len(operands), 0, unknown)
    weights = [jnp.conj(w) for w in map(ad.instantiate_zeros, cotangents) if _is_inexact(w)]
    types = [_type_of(operands[k].aval) for k in unknown]
    found = map(jnp.conj, _primitive.bind(*point, *weights, site=_Site(pull, types)))
    return list(map(dict(zip(unknown, found)).get, range(len(operands))))


def _batch(arrays: Sequence[Any], axes: Sequence[Any], *, site: _Site) -> tuple[Any, Any]:
    size = next(x.shape[axis] for x, axis in zip(arrays, axes) if axis is not None)
    types = site.types and [jax.core.ShapedArray((size, *t.shape), t.dtype) for t in site.types]
    adjoint = None
    if site.adjoint and all(axis == 0 for axis in axes[site.adjoint[0] :]):
        start, pull = site.adjoint
        adjoint = start, pull.mapped([*axes[:start], *[0] * len(types or ())])
    results = _primitive.bind(*arrays, site=_Site(site.call.mapped(axes), types, adjoint))
    return results, [0] * len(results)


_primitive.def_impl(_evaluate)
_primitive.def_abstract_eval(_result_types)
mlir.register_lowering(_primitive, mlir.lower_fun(_called_back, multiple_results=True))
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _batch
