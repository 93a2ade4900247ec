"""CPython's bytecode as a small instruction set of our own. Only this module knows its opcodes."""

import dis
import operator
import sys
import types
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

from wengert.errors import TraceError

_VERSION = sys.version_info[:2]
OLDEST, NEWEST = (3, 11), (3, 15)


class Marker:
    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name


NULL = Marker("NULL")  # Pads the stack, wherever CPython pads it.
MISSING = Marker("MISSING")  # In an unbound variable, an empty cell, or an absent key.


class Instruction(NamedTuple):
    name: str
    arg: Any = None
    target: int | None = None  # The instruction that it may jump to.
    line: int = 0


class Handler(NamedTuple):
    target: int
    depth: int
    pushes_offset: bool


class Decoded(NamedTuple):
    instructions: list[Instruction]
    handlers: list[Handler | None]  # For each instruction.
    local_names: list[str]


LAZY_IMPORT: Any = getattr(types, "LazyImportType", None)
"""What stands in a module's globals until a lazily imported name is first used."""


class UnknownBytecode(Exception):
    """Code that the evaluator leaves to Python, such as a coroutine."""


def decode(code: CodeType) -> Decoded:
    if sys.implementation.name != "cpython" or not OLDEST <= _VERSION <= NEWEST:
        python = f"{sys.implementation.name} {sys.version.split()[0]}"
        raise TraceError(
            f"wengert cannot read the bytecode of {python}",
            fix="use CPython {}.{} to {}.{}, or a newer wengert".format(*OLDEST, *NEWEST),
        )
    instructions: list[Instruction] = []
    offsets: list[int] = []
    first_at: dict[int, int] = {}
    line = code.co_firstlineno
    for raw in dis.get_instructions(code):
        line = (raw.positions and raw.positions.lineno) or line
        first_at[raw.offset] = len(instructions)
        for parts in translate(raw, code):
            instructions.append(Instruction(*parts)._replace(line=line))
            offsets.append(raw.offset)
    handlers: list[Handler | None] = [None] * len(instructions)
    for entry in dis.Bytecode(code).exception_entries:  # type: ignore[attr-defined]
        for k in range(first_at[entry.start], len(instructions)):
            if offsets[k] >= entry.end:
                break
            handlers[k] = Handler(first_at[entry.target], entry.depth, entry.lasti)
    resolved = [
        i if i.target is None else i._replace(target=first_at[i.target]) for i in instructions
    ]
    cells = [name for name in code.co_cellvars if name not in code.co_varnames]
    return Decoded(resolved, handlers, [*code.co_varnames, *cells, *code.co_freevars])


LEFT_TO_PYTHON = {
    # Coroutines.
    "GET_AITER", "GET_ANEXT", "GET_AWAITABLE", "BEFORE_ASYNC_WITH", "END_ASYNC_FOR",
    "ASYNC_GEN_WRAP", "INTRINSIC_ASYNC_GEN_WRAP",
    # `except*`.
    "CHECK_EG_MATCH", "PREP_RERAISE_STAR", "INTRINSIC_PREP_RERAISE_STAR",
    # Declarations of type parameters and aliases. Calling a generic function needs none of them.
    "INTRINSIC_TYPEVAR", "INTRINSIC_PARAMSPEC", "INTRINSIC_TYPEVARTUPLE", "INTRINSIC_TYPEALIAS",
    "INTRINSIC_SUBSCRIPT_GENERIC", "INTRINSIC_TYPEVAR_WITH_BOUND",
    "INTRINSIC_TYPEVAR_WITH_CONSTRAINTS", "INTRINSIC_SET_FUNCTION_TYPE_PARAMS",
    "INTRINSIC_SET_TYPEPARAM_DEFAULT",
    # Template strings, and the echo of the interactive prompt.
    "BUILD_TEMPLATE", "BUILD_INTERPOLATION", "PRINT_EXPR", "INTRINSIC_PRINT",
}  # fmt: skip
"""A function that uses one of these is called like compiled code: it has no derivative."""

_IGNORED = {"NOP", "RESUME", "PRECALL", "EXTENDED_ARG", "CACHE", "NOT_TAKEN", "COPY_FREE_VARS"}
_BY_ARG = {
    "LOAD_FAST": "load", "LOAD_FAST_CHECK": "load", "LOAD_FAST_BORROW": "load",
    "LOAD_CLOSURE": "load", "LOAD_FAST_AND_CLEAR": "load_and_clear", "STORE_FAST": "store",
    "DELETE_FAST": "delete", "MAKE_CELL": "make_cell", "LOAD_DEREF": "load_cell",
    "LOAD_CLASSDEREF": "load_cell", "STORE_DEREF": "store_cell", "COPY": "copy", "SWAP": "swap",
    "RAISE_VARARGS": "raise", "BUILD_TUPLE": "build_tuple", "BUILD_LIST": "build_list",
    "BUILD_SET": "build_set", "BUILD_MAP": "build_dict", "BUILD_CONST_KEY_MAP": "build_keyed_dict",
    "BUILD_SLICE": "build_slice", "BUILD_STRING": "build_string", "RETURN_VALUE": "return",
    "YIELD_VALUE": "yield", "RETURN_GENERATOR": "make_generator", "RERAISE": "reraise",
    "CLEANUP_THROW": "reraise", "PUSH_EXC_INFO": "begin_except", "POP_EXCEPT": "end_except",
    "CHECK_EXC_MATCH": "match_exception", "WITH_EXCEPT_START": "exit_with_exception",
    "LOAD_LOCALS": "load_namespace", "MATCH_KEYS": "match_keys", "MATCH_CLASS": "match_class",
    "MATCH_MAPPING": "match_mapping", "MATCH_SEQUENCE": "match_sequence",
    "DICT_MERGE": "merge_keywords", "SETUP_ANNOTATIONS": "begin_annotations",
    "INTRINSIC_IMPORT_STAR": "import_all",
}  # fmt: skip
_BY_VALUE = {
    "LOAD_CONST": "const", "LOAD_SMALL_INT": "const", "STORE_GLOBAL": "store_global",
    "LOAD_NAME": "load_name", "STORE_NAME": "store_name", "STORE_ATTR": "set_attribute",
    "IMPORT_FROM": "import_from",
}  # fmt: skip
_DELETIONS = {"DELETE_GLOBAL": "store_global", "DELETE_NAME": "store_name"}
_COLLECTORS = {"LIST_APPEND": ("append", 1), "SET_ADD": ("add", 1), "MAP_ADD": ("__setitem__", 2),
               "LIST_EXTEND": ("extend", 1), "SET_UPDATE": ("update", 1),
               "DICT_UPDATE": ("update", 1)}  # fmt: skip
_APPLIED: dict[str, tuple[Any, int]] = {
    "UNARY_NEGATIVE": (operator.neg, 1), "UNARY_POSITIVE": (operator.pos, 1),
    "UNARY_INVERT": (operator.invert, 1), "UNARY_NOT": (operator.not_, 1), "TO_BOOL": (bool, 1),
    "BINARY_SUBSCR": (operator.getitem, 2), "LIST_TO_TUPLE": (tuple, 1),
    "FORMAT_SIMPLE": (format, 1), "FORMAT_WITH_SPEC": (format, 2),
    "INTRINSIC_UNARY_POSITIVE": (operator.pos, 1), "INTRINSIC_LIST_TO_TUPLE": (tuple, 1),
}  # fmt: skip
_SYMBOLS = {
    "+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow",
    "@": "matmul", "&": "and_", "|": "or_", "^": "xor", "<<": "lshift", ">>": "rshift",
    "<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne", "[]": "getitem",
}  # fmt: skip
_CONVERSIONS = (None, str, repr, ascii)
_FUNCTION_PARTS = {1: "__defaults__", 2: "__kwdefaults__", 4: "__annotations__", 8: "__closure__",
                   16: "__annotate__"}  # fmt: skip


def _operator(symbol: str) -> Any:
    if symbol in _SYMBOLS:
        return getattr(operator, _SYMBOLS[symbol])
    return getattr(operator, "i" + _SYMBOLS[symbol[:-1]].rstrip("_"))


def translate(raw: dis.Instruction, code: CodeType) -> Iterator[tuple[Any, ...]]:
    """The name, argument and jump offset of each of our instructions that stand for this one."""
    name, arg, value = raw.opname, raw.arg or 0, raw.argval
    name = raw.argrepr if name.startswith("CALL_INTRINSIC") else name
    if name in _BY_ARG:
        yield _BY_ARG[name], arg
    elif name in _BY_VALUE:
        yield _BY_VALUE[name], value
    elif name in _APPLIED:
        yield "apply", _APPLIED[name]
    elif name in _COLLECTORS:
        yield "collect", (*_COLLECTORS[name], arg)
    elif "JUMP" in name:
        yield from _jump(name, value)
    elif name not in _IGNORED:
        yield from _compound(raw, name, code)


def _jump(name: str, target: int) -> Iterator[tuple[Any, ...]]:
    if "_IF_" not in name:
        yield "jump", None, target
    elif name.endswith("_OR_POP"):
        yield from [("copy", 1), ("branch", "TRUE" in name, target), ("pop", 1)]
    elif name.endswith("NONE"):
        yield from [("const", None), ("apply", (operator.is_, 2))]
        yield "branch", "NOT_NONE" not in name, target
    else:
        yield "branch", name.endswith("TRUE"), target


def _compound(raw: dis.Instruction, name: str, code: CodeType) -> Iterator[tuple[Any, ...]]:
    arg, value = raw.arg or 0, raw.argval
    pad = ("const", NULL)
    match name:
        case "POP_TOP" | "END_FOR" | "POP_ITER":
            yield "pop", -dis.stack_effect(raw.opcode, raw.arg)
        case "END_SEND":
            for _ in range(-dis.stack_effect(raw.opcode, raw.arg)):
                yield from [("swap", 2), ("pop", 1)]
        case "PUSH_NULL":
            yield pad
        case "LOAD_FAST_LOAD_FAST" | "LOAD_FAST_BORROW_LOAD_FAST_BORROW":
            yield from [("load", arg >> 4), ("load", arg & 15)]
        case "STORE_FAST_LOAD_FAST" | "STORE_FAST_STORE_FAST":
            yield from [("store", arg >> 4), ("load" if "LOAD" in name else "store", arg & 15)]
        case "DELETE_DEREF":
            yield from [("const", MISSING), ("store_cell", arg)]
        case "DELETE_GLOBAL" | "DELETE_NAME":
            yield from [("const", MISSING), (_DELETIONS[name], value)]
        case "LOAD_FROM_DICT_OR_DEREF":
            yield from [("pop", 1), ("load_cell", arg)]
        case "LOAD_FROM_DICT_OR_GLOBALS":
            yield from [("pop", 1), ("load_name", value)]
        case "RETURN_CONST":
            yield from [("const", value), ("return",)]
        case "LOAD_ASSERTION_ERROR":
            yield "const", AssertionError
        case "LOAD_COMMON_CONSTANT":
            yield "const", dis._common_constants[arg]  # type: ignore[attr-defined]
        case "LOAD_BUILD_CLASS":
            yield "load_global", "__build_class__"
        case "LOAD_GLOBAL":
            steps = [("load_global", value), *[pad] * (arg & 1)]
            yield from steps if _VERSION >= (3, 13) else reversed(steps)
        case "LOAD_ATTR" | "LOAD_METHOD":
            is_method = name == "LOAD_METHOD" or (_VERSION >= (3, 12) and bool(arg & 1))
            yield "get_attribute", value
            if is_method:
                yield pad
        case "LOAD_SUPER_ATTR":
            yield from [("call_super", bool(arg & 2)), ("get_attribute", value), *[pad] * (arg & 1)]
        case "DELETE_ATTR":
            yield from [("const", value), ("apply", (delattr, 2)), ("pop", 1)]
        case "LOAD_SPECIAL":
            yield from [("get_context_method", raw.argrepr), pad]
        case "BEFORE_WITH":
            yield from [("copy", 1), ("get_context_method", "__exit__"), ("swap", 2)]
            yield from [("get_context_method", "__enter__"), pad, ("call", 0)]
        case "BINARY_OP":
            yield "apply", (_operator(raw.argrepr), 2)
        case "COMPARE_OP":
            yield "apply", (_operator(value), 2)
            if _VERSION >= (3, 13) and arg & 16:
                yield "apply", (bool, 1)
        case "IS_OP" | "CONTAINS_OP":
            yield from [
                ("swap", 2),
                ("apply", (operator.is_ if name == "IS_OP" else operator.contains, 2)),
            ]
            if arg:
                yield "apply", (operator.not_, 1)
        case "BINARY_SLICE":
            yield from [("build_slice", 2), ("apply", (operator.getitem, 2))]
        case "STORE_SUBSCR" | "STORE_SLICE":
            if name == "STORE_SLICE":
                yield "build_slice", 2
            yield from [("swap", 2), ("swap", 3), ("apply", (operator.setitem, 3)), ("pop", 1)]
        case "DELETE_SUBSCR":
            yield from [("apply", (operator.delitem, 2)), ("pop", 1)]
        case "GET_LEN":
            yield from [("copy", 1), ("apply", (len, 1))]
        case "GET_ITER" | "GET_YIELD_FROM_ITER":
            yield from [("apply", (iter, 1)), *[pad] * dis.stack_effect(raw.opcode, raw.arg)]
        case "FOR_ITER" | "SEND":  # The argument: whether the iterator goes when it ends.
            yield name.lower(), _VERSION < (3, 12), value
        case "UNPACK_SEQUENCE":
            yield "unpack", (arg, None)
        case "UNPACK_EX":
            yield "unpack", (arg & 255, arg >> 8)
        case "KW_NAMES":
            yield from [("const", code.co_consts[arg]), ("keywords",)]
        case "CALL" | "CALL_KW":
            if name == "CALL_KW":
                yield ("keywords",)
            yield "call", arg
        case "CALL_FUNCTION_EX":
            if _VERSION < (3, 14) and not arg & 1:
                yield pad  # In place of the keywords.
            yield ("call_unpacked",)
        case "MAKE_FUNCTION":
            yield ("make_function",)
            for bit in (8, 4, 2, 1):
                if arg & bit:
                    yield "set_function_part", _FUNCTION_PARTS[bit]
        case "SET_FUNCTION_ATTRIBUTE":
            yield "set_function_part", _FUNCTION_PARTS[arg]
        case "CONVERT_VALUE":
            yield "apply", (_CONVERSIONS[arg], 1)
        case "FORMAT_VALUE":
            if not arg & 4:
                yield "const", ""
            if arg & 3:
                yield from [("swap", 2), ("apply", (_CONVERSIONS[arg & 3], 1)), ("swap", 2)]
            yield "apply", (format, 2)
        case "IMPORT_NAME":
            yield "import", value
        case "IMPORT_STAR":
            yield from [("import_all",), ("pop", 1)]
        case "INTRINSIC_STOPITERATION_ERROR":
            pass
        case _:
            raise UnknownBytecode(name)
