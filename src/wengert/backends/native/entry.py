"""A compiled program as a CPython builtin, which unpacks arguments and allocates results itself.

That costs 0.2 µs a call, where ctypes would take several.
"""

import ctypes
import warnings
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from wengert.backends import cost
from wengert.backends.native import cpython, jit
from wengert.backends.native.addressing import Index, Lanes, load, store
from wengert.backends.native.assumptions import UnmetAssumption
from wengert.backends.native.blocks import FAILED, BlockWriter, Program, is_on_stack
from wengert.backends.native.callbacks import raise_pending
from wengert.backends.native.code import ATTRIBUTES, Function, Module, Value
from wengert.backends.native.lowering import lower
from wengert.backends.native.memory import add_allocator
from wengert.ir import BOOL, INT, Atom, Block, walk
from wengert.transforms.residuals import size_in_bytes

# LLVM's time grows faster than a function. At these sizes it takes some seconds.
MOST_OPERATIONS, MOST_INSTRUCTIONS = 20_000, 60_000
_MOST_STACK = 1 << 21  # Bytes, were no small array fused.
_WORTH_RELEASING_THE_GIL = 20_000  # Elements of work.
_FLOAT, _I32 = np.dtype(np.float64), np.dtype(np.int32)


def _can_compile(program: Block) -> bool:
    ops = list(walk(program.ops))
    values = (*program.params, *(x for op in ops for x in (*op.operands, *op.results)))
    return (
        len(ops) <= MOST_OPERATIONS
        and size_in_bytes(y for op in ops for y in op.results if is_on_stack(y.type)) <= _MOST_STACK
        and all(x.dtype.char in "?bBhHiIlLqQfdFD" for x in (*values, *program.results))
    )


def compile_program(program: Block) -> Callable[..., Sequence[Any]] | None:
    """A function of the program's parameters, whose types the caller has checked.

    One more argument may offer, for each result, an array to compute it in, or None.
    None if the program is too long, or has types that native code lacks, or cannot be made here.
    """
    if not _can_compile(program):
        return None
    try:
        cpython.check_layouts()
        return _compiled(lower(program))
    except UnmetAssumption as error:
        warnings.warn(f"wengert runs this on NumPy, slowly: {error}", RuntimeWarning, stacklevel=1)
        return None


def _compiled(program: Block) -> Callable[..., Sequence[Any]] | None:
    module = Module()
    add_allocator(module)
    _write_signal_check(module)
    _write_body(module, program)
    if module.size() > MOST_INSTRUCTIONS:
        return None
    _Entry(module, program).write()
    return _Loaded(module).builtin()


class _Loaded:
    """Machine code, and all that it points to."""

    def __init__(self, module: Module) -> None:
        library = jit.link(module, ["entry", "give_back_pool"])
        self.kept_alive = module.kept_alive
        self.definition = cpython.MethodDefinition(
            b"wengert_program", library["entry"], cpython.METH_FASTCALL, None
        )
        weakref.finalize(self, _unload, library).atexit = False

    def builtin(self) -> Callable[..., Sequence[Any]]:
        function: Callable[..., Sequence[Any]] = cpython.new_builtin(self.definition, self)
        return function


def _unload(library: Any) -> None:
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(library["give_back_pool"])(None)


def _python(code: Function, name: str, result: str, *arguments: str | Value) -> str:
    code.module.symbols[name] = cpython.api_address(name)
    return code.invoke(name, result, *arguments)


def _write_signal_check(module: Module) -> None:
    code = Function(module, "interrupted", "define internal i1 @interrupted() noinline cold")
    state = _python(code, "PyGILState_Ensure", "i32")
    status = Value(code, _python(code, "PyErr_CheckSignals", "i32"), _I32)
    _python(code, "PyGILState_Release", "void", f"i32 {state}")
    code.line(f"ret {status.differs(0)}")


def _write_body(module: Module, program: Block) -> None:
    """`run(pool, *inputs, *outputs)`, which returns whether it failed."""
    inputs = [f"%in{k}" for k in range(len(program.params))]
    outputs = [f"%out{k}" for k in range(len(program.results))]
    params = ["ptr %pool", *(f"ptr {p}" for p in inputs), *(f"ptr noalias {p}" for p in outputs)]
    code = Function(module, "run", f"define internal i1 @run({', '.join(params)}) {ATTRIBUTES}")
    shared = Program(code)
    for param, pointer in zip(program.params, inputs):
        if param.shape:
            shared.places.pointers[param] = pointer
        else:
            shared.places.scalars[param] = load(pointer, param.dtype, Index(), Lanes(code))
    BlockWriter(shared, program, ()).write_to_outputs(outputs)
    code.line("ret i1 false")
    code.label(FAILED)
    code.line("ret i1 true")


class _Entry:
    def __init__(self, module: Module, program: Block) -> None:
        self.program = program
        self.code = Function(module, "entry", "define ptr @entry(ptr %self, ptr %args, i64 %count)")
        self.references: list[str] = []  # Slots of objects to release on the way out.

    def write(self) -> None:
        code, program = self.code, self.program
        returned = code.stack("ptr")
        code.line(f"store ptr null, ptr {returned}")
        used = {*program.results, *(x for op in program.ops for x in op.inputs())}
        inputs = [
            self._argument(k, x) if x in used or not x.shape else "null"
            for k, x in enumerate(program.params)
        ]
        results = self._owned(_python(code, "PyTuple_New", "ptr", f"i64 {len(program.results)}"))
        outputs = [self._result(results, k, y) for k, y in enumerate(program.results)]
        pool = code.invoke("take_pool", "ptr")
        code.leave_if(self._is_null(pool), "raise")

        releases_gil = cost.work(program.ops, per_operation=1) > _WORTH_RELEASING_THE_GIL
        thread = _python(code, "PyEval_SaveThread", "ptr") if releases_gil else ""
        failed = code.invoke("run", "i1", *(f"ptr {p}" for p in (pool, *inputs, *outputs)))
        if releases_gil:
            _python(code, "PyEval_RestoreThread", "void", f"ptr {thread}")
        code.leave_if(Value(code, failed, BOOL), "abandon")
        code.invoke("give_back_pool", "void", f"ptr {pool}")
        _python(code, "Py_IncRef", "void", f"ptr {results}")
        code.line(f"store ptr {results}, ptr {returned}")
        code.jump("leave")

        code.label("abandon")  # Blocks are still out, so this pool cannot serve again.
        code.invoke("destroy", "void", f"ptr {pool}")
        code.leave_if(~self._is_null(_python(code, "PyErr_Occurred", "ptr")), "leave")
        code.jump("raise")
        code.label("raise")
        _python(code, "PyObject_CallNoArgs", "ptr", self._object(raise_pending))
        code.jump("leave")
        code.label("leave")
        for slot in self.references:
            _python(code, "Py_DecRef", "void", f"ptr {code.assign(f'load ptr, ptr {slot}')}")
        code.line(f"ret ptr {code.assign(f'load ptr, ptr {returned}')}")

    def _object(self, value: object) -> str:
        return f"ptr {self.code.module.address_of(value, id(value))}"

    def _is_null(self, pointer: str) -> Value:
        return self.code.pure(f"icmp eq ptr {pointer}, null", BOOL)

    def _owned(self, reference: str) -> str:
        slot = self.code.stack("ptr")
        self.code.prologue.append(f"store ptr null, ptr {slot}")
        self.code.line(f"store ptr {reference}, ptr {slot}")
        self.references.append(slot)
        self.code.leave_if(self._is_null(reference), "leave")
        return reference

    def _field(self, pointer: str, offset: int, type: str) -> str:
        address = self.code.once(f"getelementptr i8, ptr {pointer}, i64 {offset}")
        return self.code.assign(f"load {type}, ptr {address}")

    def _argument(self, k: int, param: Atom) -> str:
        """The address of an argument's elements, in row-major order."""
        code = self.code
        given = self._field("%args", 8 * k, "ptr")
        slot = code.stack("i64")
        if not param.shape and param.dtype in (_FLOAT, INT):
            name, type = ("PyFloat_AsDouble", "double")
            name, type = ("PyLong_AsLongLong", "i64") if param.dtype == INT else (name, type)
            number = Value(code, _python(code, name, type, f"ptr {given}"), param.dtype)
            store(slot, Index(), number, Lanes(code))
            return slot
        unfit = self._is_unfit(given) if param.shape else code.constant(True, BOOL)
        code.line(f"store ptr {given}, ptr {slot}")
        with code.when(unfit):
            copier = self._object(partial(np.array, dtype=param.dtype, order="C"))
            copy = _python(code, "PyObject_CallOneArg", "ptr", copier, f"ptr {given}")
            code.line(f"store ptr {self._owned(copy)}, ptr {slot}")
        return self._field(code.assign(f"load ptr, ptr {slot}"), cpython.ARRAY_DATA, "ptr")

    def _result(self, results: str, k: int, y: Atom) -> str:
        """The address for a result: in the array that the caller offers if that will do."""
        code, dtype = self.code, self._object(y.dtype)
        slot, count = code.stack("ptr"), len(self.program.params)
        code.line(f"store ptr null, ptr {slot}")
        with code.when(Value(code, "%count", INT) > count):
            offers = self._field("%args", 8 * count, "ptr")
            offer = _python(code, "PyTuple_GetItem", "ptr", f"ptr {offers}", f"i64 {k}")
            none = self._object(None).removeprefix("ptr ")
            with code.when(code.pure(f"icmp ne ptr {offer}, {none}", BOOL)):
                with code.when(~self._is_unfit(offer)):
                    _python(code, "Py_IncRef", "void", f"ptr {offer}")
                    code.line(f"store ptr {offer}, ptr {slot}")
        with code.when(self._is_null(code.assign(f"load ptr, ptr {slot}"))):
            extents = np.array([*y.shape, 0], np.intp)
            shape = code.module.address_of(extents, extents.ctypes.data)
            _python(code, "Py_IncRef", "void", dtype)  # PyArray_Empty takes over a reference.
            empty = code.module.address_of(None, cpython.empty_array_address())
            array = code.invoke(empty, "ptr", f"i32 {y.ndim}", f"ptr {shape}", dtype, "i32 0")
            code.leave_if(self._is_null(array), "leave")
            code.line(f"store ptr {array}, ptr {slot}")
        array = code.assign(f"load ptr, ptr {slot}")
        _python(code, "PyTuple_SetItem", "i32", f"ptr {results}", f"i64 {k}", f"ptr {array}")
        return self._field(array, cpython.ARRAY_DATA, "ptr")

    def _is_unfit(self, array: str) -> Value:
        flags = Value(self.code, self._field(array, cpython.ARRAY_FLAGS, "i32"), _I32)
        return (~flags & cpython.CONTIGUOUS_AND_ALIGNED).differs(0)
