"""The matrices and `LinearOperator`s that iterative solvers take, as closed programs."""

from __future__ import annotations

import types
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.sparse import linalg

from wengert.capture import attributes, kinds
from wengert.capture.builtins import BUILTINS
from wengert.capture.evaluator import Evaluator
from wengert.errors import TraceError
from wengert.ir import ArrayType, Atom, Block, Const, build, inline
from wengert.library.operands import atom
from wengert.library.sparse.objects import dense_operand, is_sparse, read
from wengert.library.tracer import Unsupported
from wengert.library.values import Traced, concrete
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import static_size
from wengert.primitives.effects import Opaque
from wengert.primitives.linear_maps import matmul
from wengert.primitives.reductions import Extremum
from wengert.primitives.sparse_products import SparseMatmul
from wengert.primitives.structure import Sum, broadcast, full, reshape, zeros_like
from wengert.primitives.transcendental import sqrt
from wengert.solvers.callbacks import Argument, Callback
from wengert.solvers.calls import Call
from wengert.solvers.programs import DOUBLE, Emitter, Program, pull, push
from wengert.transforms.dataflow import prune


@dataclass(frozen=True, eq=False)
class LinearMap:
    """A program of a vector and some parameters, which is linear in the vector.

    The `mirror` is the transposed map as the user has given it. It serves only if the program
    cannot be transposed, because it calls compiled code.
    """

    program: Program
    mirror: Program | None = None

    @staticmethod
    def of(
        type: ArrayType, times: Emitter, masked: bool, mirror: Emitter | None = None
    ) -> tuple[LinearMap, list[Atom]]:
        """The map that `times` emits, and its parameters: all that it reads from outside."""
        blocks = [_block(type, times)]
        blocks += [_block(blocks[0].results[0].type, mirror)] if mirror else []
        lifted: list[Atom] = list(dict.fromkeys(x for block in blocks for x in block.free))

        def body(block: Block, v: Atom, *params: Atom) -> list[Atom]:
            return inline(block, [v], dict(zip(lifted, params)))

        closed = (build([x.type for x in (*b.params, *lifted)], partial(body, b)) for b in blocks)
        return LinearMap(*(Program(block, masked) for block in closed)), lifted

    @property
    def domain(self) -> ArrayType:
        return self.program.types[0]

    @property
    def count(self) -> int:
        """Of its parameters."""
        return len(self.program.types) - 1

    @cached_property
    def transposed(self) -> LinearMap:
        program = self.program

        def times(w: Atom, *params: Atom) -> Atom:
            return transposed(lambda v: program.emit(v, *params), self.domain, w)

        try:
            found = LinearMap(
                program.derived([program.block.results[0].type, *program.types[1:]], times)
            )
        except TraceError:
            if self.mirror is None:
                raise
            found = LinearMap(self.mirror)
        vars(found)["transposed"] = self
        return found

    def change(self, v: Atom, params: Sequence[Atom], tangents: Sequence[Atom | None]) -> Atom:
        """Emit `dA v`."""
        directions = {k: t for k, t in enumerate(tangents, 1) if t is not None}
        if not directions:
            return zeros_like(self.program.block.results[0])
        return push(self.program.emit, [v, *params], directions)[1]

    def bound(self, values: Sequence[Any]) -> Callable[[Any], Any]:
        executable, (shape, dtype) = self.program.executable, self.domain

        def times(v: Any) -> Any:
            vector = np.ascontiguousarray(v, dtype).reshape(shape)  # type: ignore[arg-type]
            return np.array(executable.run(vector, *values)[0])  # Solvers write to it.

        return times


def _block(type: ArrayType, emitter: Emitter) -> Block:
    return prune(build([type], lambda v: [emitter(v)]))


def transposed(times: Emitter, domain: ArrayType, w: Atom) -> Atom:
    """Emit `Aᵀ w`."""
    return pull(times, [full(domain.shape, 0, domain.dtype)], [0], w, masked=False)[0]


def adjoint(times: Emitter, domain: ArrayType, w: Atom) -> Atom:
    """Emit `Aᴴ w`."""
    return el.conjugate(transposed(times, domain, el.conjugate(w)))


def length(v: Atom) -> Atom:
    """The norm, as a double with no derivative."""
    sizes = el.convert(el.absolute(el.stop_gradient(v)), DOUBLE)
    unit = el.maximum(Extremum((0,), largest=True)(sizes), float(np.finfo(DOUBLE).tiny))
    sizes = sizes / broadcast(unit, sizes.shape)  # Their squares might overflow.
    return unit * sqrt(Sum((0,))(sizes * sizes))


def stretch(times: Emitter, domain: ArrayType) -> Atom:
    """How much a map typically stretches a vector."""
    probe = np.random.default_rng(0).standard_normal(static_size(domain.shape))
    return length(times(Const(probe / np.linalg.norm(probe), domain.dtype)))


class Operand:
    """An argument that a solver only multiplies by."""

    def __init__(self, call: Call, name: str) -> None:
        self.call, self.name, self.thing = call, name, call[name]
        ev, thing = call.ev, self.thing
        self.is_matrix = is_sparse(thing) or issubclass(kinds.type_of(thing), np.ndarray)
        if self.is_matrix and not is_sparse(thing):
            self.thing = np.atleast_2d(dense_operand(thing))
        elif not self.is_matrix:
            if isinstance(thing, Traced) or ev.call(hasattr, [thing, "psolve"]):
                raise Unsupported(f"its {name} is a number, or has its own preconditioner")
            if not issubclass(kinds.type_of(thing), linalg.LinearOperator):
                self.thing = ev.call(linalg.aslinearoperator, [thing])
        self._is_foreign = not self.is_matrix and ev.is_foreign(self.thing)
        shape, dtype = (ev.field(self.thing, field) for field in ("shape", "dtype"))
        self.shape: tuple[int, ...] = tuple(map(int, concrete(shape)))
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        if len(self.shape) != 2 or 0 in self.shape:
            raise ValueError(f"its {name} is empty or is not a matrix")
        self._traced: dict[tuple[str, Any], Callback] = {}

    def _callback(self, method: str, dtype: np.dtype[Any]) -> Callback:
        if (method, dtype) not in self._traced:
            call, size = self.call, self.shape[method == "matvec"]
            function = attributes.get(call.ev, self.thing, method)
            self._traced[method, dtype] = call.traced(function, Argument(ArrayType((size,), dtype)))
        return self._traced[method, dtype]

    def times(self, dtype: np.dtype[Any], method: str = "matvec") -> Emitter:
        """What emits the product with a vector of this dtype. It may be called outside capture."""
        if is_sparse(self.thing):
            matrix = read(self.thing).astype(dtype)
            product, values = SparseMatmul(matrix.pattern), matrix.values
        elif self.is_matrix:
            product, values = matmul, atom(self.thing, dtype)  # type: ignore[assignment]
        elif self._is_foreign:
            return self._by_object(dtype, method)
        else:
            callback = self._callback(method, dtype)
            if callback.type.dtype.kind == "c" and dtype.kind != "c":
                raise Unsupported(f"its {self.name} gives complex numbers, and has a real dtype")
            return lambda v: el.convert(callback.emit(v), dtype)
        return lambda v: reshape(product(values, reshape(v, (*v.shape, 1))), self.shape[:1])

    def _by_object(self, dtype: np.dtype[Any], method: str) -> Emitter:
        if isinstance(self.thing, kinds.Foreign) or kinds.hides_python(self.thing):
            raise Unsupported(f"its {self.name} was made by compiled code")
        return self._by_calling(dtype, method)

    def _by_calling(self, dtype: np.dtype[Any], method: str = "matvec") -> Emitter:
        """The same by the real method of an object from outside, with no derivative."""
        self.call.ev.pin_identity(self.thing)
        self._is_foreign, real = True, getattr(self.thing, method)
        type = ArrayType((self.shape[method != "matvec"],), dtype)
        refusal = TraceError(f"cannot differentiate the {method} of this {self.name}")
        return Opaque(method, lambda v: [np.asarray(real(np.array(v)), dtype)], (type,), refusal)

    def mirror(self, dtype: np.dtype[Any]) -> Emitter | None:
        """What emits the transposed product by way of `rmatvec`, if there is one."""
        try:
            times = None if self.is_matrix else self.times(dtype, "rmatvec")
        except Unsupported:
            return None
        return times and (lambda v: el.conjugate(times(el.conjugate(v))))

    def is_transposable(self, dtype: np.dtype[Any]) -> bool:
        type, times = ArrayType(self.shape[1:], dtype), self.times(dtype)
        try:
            _block(type, partial(transposed, times, type))
        except TraceError:
            return False
        return True

    def as_preconditioner(
        self, size: int, dtype: np.dtype[Any], with_adjoint: bool = False
    ) -> Emitter:
        """Hand it over, and give its `times`. Nothing needs the derivative of that."""
        if self.shape != (size, size):
            raise ValueError("the dimensions do not match")
        try:
            times = self.times(dtype)
        except Unsupported:
            if not self.call.ev.is_old(self.thing):
                raise
            times = self._by_calling(dtype)
        self.hand_over(dtype, with_adjoint)
        return times

    def hand_over(self, dtype: np.dtype[Any], with_adjoint: bool = False) -> None:
        """Have the call give it to SciPy, which will multiply vectors of this dtype by it."""
        shape, own, thing = self.shape, self.dtype, self.thing
        if self._is_foreign:
            self.call.replace(self.name, [], lambda: thing)
        elif not self.is_matrix:
            methods = ["matvec", "rmatvec"][: 1 + with_adjoint]
            self.call.replace(
                self.name,
                [_Lasting(**vars(self._callback(method, dtype))) for method in methods],
                lambda *bound: linalg.LinearOperator(shape, *map(_on_vectors, bound), dtype=own),
            )


class _Lasting(Callback):
    """It can still be called when the program has reused the memory of what it reads."""

    def bound(self, lifted: Sequence[Any], contents: list[Any]) -> Callable[..., Any]:
        return super().bound(list(map(np.array, lifted)), contents)


def _on_vectors(times: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda v: np.array(times(np.ravel(v)))


def _methods(cls: Any) -> Iterator[Any]:
    """Those of a class, and of its subclasses in the same module."""
    for member in vars(cls).values():
        function = getattr(member, "fget", None) or getattr(member, "__func__", member)
        if isinstance(function, types.FunctionType):
            yield function
    for child in cls.__subclasses__():
        if child.__module__ == cls.__module__:
            yield from _methods(child)


def _follow(function: Any, ev: Evaluator, /, *args: Any, **kwargs: Any) -> Any:
    return ev.interpret(ev.heap.known(function, function.__name__), args, kwargs)


def _adjoint_of_matrix(self: Any) -> Any:
    """SciPy's method keeps its result in the object, which a traced callback may not do."""
    return _of_matrix(self.A.T.conj())


def _helpers() -> list[Any]:
    """From SciPy 1.18, these ask which library an array is from. Run later, they would hide it."""
    names = ("is_array_api_obj", "is_pydata_sparse_array", "xp_isscalar")
    in_module = linalg.LinearOperator.matvec.__globals__
    return [in_module[name] for name in names if name in in_module]


# These are plain Python round the user's own functions, and are traced as those are.
BUILTINS.update(
    (function, partial(_follow, function))
    for function in (*_methods(linalg.LinearOperator), linalg.aslinearoperator, *_helpers())
)
_of_matrix: Any = type(linalg.aslinearoperator(np.eye(1)))
BUILTINS[_of_matrix._adjoint] = partial(_follow, _adjoint_of_matrix)
