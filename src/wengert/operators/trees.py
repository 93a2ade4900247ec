"""Nested tuples, lists, dicts and dataclasses, taken apart into their numbers and arrays."""

from __future__ import annotations

import collections
import dataclasses
import functools
import operator
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from wengert.capture import attributes, forms, kinds
from wengert.capture.evaluator import Evaluator
from wengert.ir import ArrayType, Atom
from wengert.library.families import Family, family_of
from wengert.library.numpy_matrix import in_class
from wengert.library.operands import atom, inexact_dtype, is_python_number
from wengert.library.tracer import tracer
from wengert.library.values import Array, new_array, new_scalar
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import static
from wengert.primitives.structure import full, reshape

_ENGINES = {"jax": "jax", "jaxlib": "jax", "torch": "torch"}  # By the package of an array.


def children(ev: Evaluator, node: Any) -> dict[Any, Any] | None:
    """The parts of a container by position, key or field. None for anything else."""
    if ev.is_foreign(node) or family_of(type(node)):
        return None
    if isinstance(node, tuple | list):
        return dict(enumerate(ev.heap.contents(node)))
    if isinstance(node, dict):
        return dict(ev.heap.contents(node))
    if dataclasses.is_dataclass(node) and not isinstance(node, type):
        return {
            field.name: attributes.get(ev, node, field.name) for field in dataclasses.fields(node)
        }
    return None


def assemble(ev: Evaluator, kind: type, parts: dict[Any, Any]) -> Any:
    return ev.heap.new_instance(assembled(kind, parts))


def assembled(kind: type, parts: dict[Any, Any]) -> Any:
    """A container of these parts. No `__init__` runs: it might check or change them."""
    if issubclass(kind, tuple):
        return kinds.rebuilt_tuple(kind, parts.values())
    base: Any = next(cls for cls in kind.__mro__ if kinds.is_compiled(cls))
    made = base.__new__(kind)
    if isinstance(made, list):
        list.extend(made, parts.values())
    elif isinstance(made, dict):
        base.update(made, parts)
    else:
        for name, value in parts.items():
            object.__setattr__(made, name, value)
    return made


def copy_with(
    ev: Evaluator, node: Any, parts: dict[Any, Any], change: Callable[[Any, str], Any]
) -> Any:
    """A container like `node` with other parts, and `change(value, name)` for other attributes.

    Those are what `__post_init__` has derived, say.
    """
    kind = type(node)
    made = assemble(ev, kind, parts)
    if isinstance(node, collections.defaultdict):
        made.default_factory = attributes.get(ev, node, "default_factory")
    if not kind.__dictoffset__ or kinds.is_compiled(kind):
        return made
    if (own := ev.heap.permanent(node, "__dict__")) is node:  # Its entries are its attributes.
        made.__dict__ = made
        return made
    for name, value in ev.heap.contents(own).items():
        # A cached property was computed from the old parts, and would hide the new ones.
        is_cached = isinstance(getattr(kind, name, None), functools.cached_property)
        if name not in vars(made) and not is_cached:
            vars(made)[name] = change(value, name)
    return made


def is_record(node: Any) -> bool:
    """Whether a container's parts have names."""
    return not isinstance(node, tuple | list) or hasattr(node, "_fields")


def path_to(path: str, container: Any, key: Any) -> str:
    return f"{path}[{key!r}]" if isinstance(container, tuple | list | dict) else f"{path}.{key}"


def map_leaves(
    ev: Evaluator,
    function: Callable[[Any, str, bool], Any],
    node: Any,
    path: str = "",
    in_record: bool = False,
) -> Any:
    """A copy of a tree with `function(leaf, path, in_record)` in place of each leaf."""
    parts = children(ev, node)
    if parts is None:
        return function(node, path, in_record)
    mapped = {
        key: map_leaves(ev, function, part, path_to(path, node, key), in_record or is_record(node))
        for key, part in parts.items()
    }
    return copy_with(
        ev, node, mapped, lambda x, name: map_leaves(ev, function, x, f"{path}.{name}", True)
    )


@dataclass(frozen=True, eq=False)
class Tree(kinds.Constant):
    """A value's structure: a container, a differentiable leaf (with a `type`) or a constant."""

    kind: type
    parts: dict[Any, Tree] | None = None
    type: ArrayType | None = None
    frame: Any = None  # Of a sparse leaf, whose `type` is that of its values.

    @property
    def leaves(self) -> list[Tree]:
        if self.parts is None:
            return [self] if self.type else []
        return [leaf for part in self.parts.values() for leaf in part.leaves]

    @property
    def types(self) -> list[ArrayType]:
        return [leaf.type for leaf in self.leaves if leaf.type]

    def build(self, ev: Evaluator, leaves: Iterator[Any]) -> Any:
        """This structure with the given leaves, and None for each constant."""
        if self.parts is not None:
            return assemble(
                ev, self.kind, {key: part.build(ev, leaves) for key, part in self.parts.items()}
            )
        if self.type is None:
            return None
        leaf = next(leaves)
        if not isinstance(leaf, Atom):
            return leaf
        if family := family_of(self.kind):
            return family.joined(self.frame, leaf)
        if not leaf.shape and self.kind is not np.ndarray:
            return new_scalar(leaf)
        return in_class(self.kind if leaf.shape == self.type.shape else None, new_array(leaf))

    def align(self, ev: Evaluator, value: Any, role: str, batched: bool = False) -> list[Given]:
        """What a direction, which should have this structure, holds for each leaf."""
        if value is None or not self.types:
            return [Given(None, t, role) for t in self.types]
        if self.type is not None:
            if family := family_of(self.kind):
                vector = family.aligned(self.frame, ev.heap.resolved(value), role, batched)
                return [Given(vector, self.type, role)]
            if is_sparse(value):
                value = ev.call(attributes.get(ev, value, "toarray"), [])
            if not (is_numeric(value) or isinstance(value, list | tuple | range)):
                raise TypeError(f"{role} must be a number or an array, not {describe(value)}")
            return [Given(atom(ev.heap.resolved(value)), self.type, role)]
        assert self.parts is not None
        parts = children(ev, value)
        if isinstance(value, Array) and value.ndim > batched:  # It may stand for a list.
            rows: Any = value
            parts = dict(enumerate(np.moveaxis(rows, int(batched), 0)))
        if parts is None or parts.keys() != self.parts.keys():
            wanted = describe_container(self.kind, list(self.parts))
            found = describe_container(kinds.type_of(value), list(parts)) if parts else None
            raise ValueError(f"{role} must be {wanted}, not {found or describe(value)}")
        return [
            given
            for key, part in self.parts.items()
            for given in part.align(ev, parts[key], f"{role}[{key!r}]", batched)
        ]

    def match(self, ev: Evaluator, value: Any, role: str) -> list[Atom]:
        """The leaves of a direction, in the shapes and dtypes of this tree's."""
        return [given.fitted(()) for given in self.align(ev, value, role)]

    def match_batch(self, ev: Evaluator, value: Any, role: str) -> tuple[list[Atom], int]:
        """The same for directions along a leading axis, and how many there are."""
        leaves = self.align(ev, value, role, batched=True)
        first = next((given.value for given in leaves if given.value is not None), None)
        if first is None or not first.shape:
            raise ValueError(f"with batched=True, {role} must have a leading axis")
        size = static(first.shape[0])
        return [given.fitted((size,)) for given in leaves], size


class Given(NamedTuple):
    """One leaf of a direction, and the type of the value that it belongs to."""

    value: Atom | None  # None stands for zeros.
    type: ArrayType
    role: str

    def fitted(self, batch: tuple[int, ...]) -> Atom:
        x, shape, dtype = self.value, (*batch, *self.type.shape), self.type.dtype
        if x is None:
            return full(shape, 0, dtype)
        if x.shape != shape and not (x.type.size == 1 and not shape):
            raise ValueError(f"{self.role} has shape {x.shape}, and must have shape {shape}")
        if x.is_complex and dtype.kind != "c":
            raise TypeError(f"{self.role} is complex, and the value that it belongs to is real")
        return el.convert(reshape(x, shape), dtype)


def describe(value: Any) -> str:
    """What a value is, for a message."""
    kind = kinds.type_of(value)
    if isinstance(value, Array | np.ndarray) and kind is np.ndarray:
        return f"an array of {value.dtype} with shape {value.shape}"
    return describe_kind(kind)


def describe_kind(kind: type) -> str:
    if kind is types.NoneType:
        return "None"
    return f"{'an' if kind.__name__[0].lower() in 'aeio' else 'a'} {kind.__name__}"


def describe_container(kind: type, keys: list[Any]) -> str:
    if issubclass(kind, tuple | list | np.ndarray):
        return f"{describe_kind(kind)} of {len(keys)} item{'s' * (len(keys) != 1)}"
    return f"{describe_kind(kind)} with the entries {keys}"


def is_numeric(value: Any) -> bool:
    return isinstance(value, Array) or forms.is_numeric(value)


def is_inert(leaf: Any) -> bool:
    """Whether a leaf is a string, a function, None or the like."""
    constants = (types.FunctionType, types.BuiltinFunctionType, *kinds.VALUES, *kinds.SINGLETONS)
    return not is_numeric(leaf) and issubclass(kinds.type_of(leaf), constants)


def is_differentiable(leaf: Any, in_record: bool) -> bool:
    """Integers count as people type them, but not as fields, where they are sizes and labels."""
    if type(leaf) is int:  # It may be too large to be numeric.
        return not in_record
    if not is_numeric(leaf):
        return False
    dtype = leaf.dtype if hasattr(leaf, "dtype") else np.dtype(type(leaf))
    return dtype.kind in ("fc" if in_record else "fciu")


class Split(NamedTuple):
    """A sparse matrix, as a vector of values and what says where they stand."""

    leaf: Any
    family: Family
    frame: Any
    vector: Array

    def with_values(self, values: Atom) -> Any:
        return self.family.joined(self.frame, values, like=self.leaf)


def split(leaf: Any, in_record: bool = False) -> Split | None:
    """None unless it is a sparse matrix with a derivative."""
    if (family := family_of(kinds.type_of(leaf))) is None:
        return None
    frame, vector = family.split(leaf)
    found = Split(leaf, family, frame, new_array(vector))
    return found if is_differentiable(found.vector, in_record) else None


def is_sparse(leaf: Any) -> bool:
    return family_of(kinds.type_of(leaf)) is not None


def flatten(
    ev: Evaluator, value: Any, role: str, is_result: bool = False, in_record: bool = False
) -> tuple[Tree, list[Any]]:
    """The structure of a value, and its differentiable leaves."""
    parts = children(ev, value)
    if parts is not None:
        in_record |= is_record(value)
        found = {
            key: flatten(ev, part, path_to(role, value, key), is_result, in_record)
            for key, part in parts.items()
        }
        leaves = [leaf for _, its_leaves in found.values() for leaf in its_leaves]
        return Tree(type(value), {key: tree for key, (tree, _) in found.items()}), leaves
    kind = kinds.type_of(value)
    if sparse := split(value, in_record):
        return Tree(kind, type=inexact(sparse.vector).type, frame=sparse.frame), [sparse.vector]
    if is_differentiable(value, in_record):
        return Tree(kind, type=inexact(value).type), [value]
    # A field may be a logger, say. But not a data frame, nor an object made around results.
    is_label = in_record and not hasattr(kind, "shape") and (not is_result or ev.is_old(value))
    if not (is_numeric(value) or is_inert(value) or is_label or is_sparse(value)):
        way = "use numbers and arrays, alone or in tuples, lists, dicts and dataclasses"
        if hasattr(kind, "to_numpy"):
            way = "use its .to_numpy()"
        elif hasattr(kind, "__is_tensor__"):
            way = "use its .item() or .numpy()"
        elif engine := _ENGINES.get(kinds.package_of(kind)):
            way = f"use NumPy's arrays, and engine={engine!r} for a function written in {engine}"
        elif issubclass(kind, np.ndarray) and kind is not np.ndarray:
            way = "use plain arrays, which np.asarray makes, in place of a subclass"
        raise TypeError(f"{role} is {describe(value)}, which has no derivative: {way}")
    return Tree(kind), []


def inexact(leaf: Any) -> Atom:
    x = atom(float(leaf) if type(leaf) is int else leaf)
    return el.convert(x, inexact_dtype(x.dtype))


def like(leaf: Any, value: Atom) -> Any:
    """A new value of the same sort as `leaf`: an array, a NumPy scalar or a Python number."""
    if not isinstance(leaf, Array):
        return new_scalar(value, is_python_number(leaf))
    made = new_array(value, None if leaf.view.is_row_major else leaf.view.layout)
    return in_class(leaf.python_type, made)


def copied(leaf: Any, *_: Any) -> Any:
    if is_sparse(leaf):
        return tracer().call(operator.methodcaller("copy"), [leaf])
    return like(leaf, atom(leaf)) if isinstance(leaf, Array) else leaf


def snapshot(ev: Evaluator, value: Any) -> Any:
    """A copy of a tree, which no later write changes."""
    return map_leaves(ev, copied, value)


def with_leaves(ev: Evaluator, value: Any, leaves: Iterator[Any], in_record: bool = False) -> Any:
    """A copy of a tree, with other leaves in place of those that `flatten` finds."""
    successors: dict[int, Any] = {}

    def replaced(node: Any, in_record: bool) -> Any:
        if (parts := children(ev, node)) is not None:
            in_record |= is_record(node)
            parts = {key: replaced(part, in_record) for key, part in parts.items()}
            return copy_with(ev, node, parts, lambda x, _: map_leaves(ev, beside_the_fields, x))
        if sparse := split(node, in_record):
            return sparse.with_values(next(leaves).atom)
        successor = next(leaves) if is_differentiable(node, in_record) else copied(node)
        if isinstance(node, Array):
            successors[id(node)] = successor
        return successor

    def beside_the_fields(leaf: Any, *_: Any) -> Any:
        """A constant, unless it is a field's own array, as in `self.both = [self.a, self.b]`."""
        return successors[id(leaf)] if id(leaf) in successors else copied(leaf)

    return replaced(value, in_record)
