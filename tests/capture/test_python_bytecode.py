"""Reading code: every opcode is accounted for, and no source text is needed."""

import asyncio
import dis
import subprocess
import sys
import types

import numpy as np
import pytest
from python_checks import check, check_refused

from wengert.capture import bytecode
from wengert.capture.evaluator import HANDLERS

# The interpreter makes these for itself; the compiler never does.
INTERNAL = {"RESERVED", "ENTER_EXECUTOR", "EXIT_INIT_CHECK", "INTERPRETER_EXIT", "TRACE_RECORD"}
OPCODES = [
    name
    for name, number in dis.opmap.items()
    if number < 256 and name not in INTERNAL and not name.startswith("INSTRUMENTED")
]
INTRINSICS = [
    (f"CALL_INTRINSIC_{count}", name)
    for count in (1, 2)
    for name in getattr(dis, f"_intrinsic_{count}_descs", [])[1:]
]


def test_every_opcode_is_translated_or_deliberately_left():
    code = compile("1.5", "", "eval")
    for name, detail in [(n, "+") for n in OPCODES if "INTRINSIC" not in n] + INTRINSICS:
        opcode = dis.opmap[name]
        takes_argument = opcode in dis.hasarg if hasattr(dis, "hasarg") else opcode >= 90
        arg = int(name != "KW_NAMES") if takes_argument else None
        raw = types.SimpleNamespace(opname=name, opcode=opcode, arg=arg, argval="<", argrepr=detail)
        if {name, detail} & bytecode.LEFT_TO_PYTHON:
            with pytest.raises(bytecode.UnknownBytecode):
                list(bytecode.translate(raw, code))
        else:
            assert {step[0] for step in bytecode.translate(raw, code)} <= HANDLERS.keys(), name


def test_coroutine_is_run_by_python():
    async def square(v):
        return v * v

    def run(v):
        try:
            raise ExceptionGroup("", [KeyError()])
        except* KeyError:
            return_value = asyncio.run(square(v))
        return return_value

    check_refused(lambda x: run(x[0]))


NEWER_SYNTAX = {
    (3, 12): "def f[T](x: T) -> T:\n    return [v * x[0] for v in x], f'{f'{x[0]}'}'",
    (3, 13): "import copy, types\ndef f(x):\n"
    "    return copy.replace(types.SimpleNamespace(a=1.0), a=x[0]).a",
    (3, 14): "def f(x):\n    return list(map(pow, x, [1, 2, 3, 4], strict=True))",
    (3, 15): "lazy from math import sin\ndef f(x):\n    return [*(v, sin(v)) for v in x]",
}


@pytest.mark.parametrize("version", [v for v in NEWER_SYNTAX if v <= sys.version_info])
def test_newer_syntax(version):
    space = {}
    exec(NEWER_SYNTAX[version], space)
    check(space["f"])


SCRIPT = """
import numpy as np, wengert as wg
class Model:
    scale = 2.0

def f(x):
    return Model.scale * sum(v ** power for v in x)

power = 2
g = wg.jit(wg.grad(f), backend="numpy")
print(g(np.array([1.0, 2.0])))
power, Model.scale = 3, 1.0
print(g(np.array([1.0, 2.0])))
"""


@pytest.mark.parametrize("options", [["-"], ["-c", SCRIPT], ["-i"]], ids=["stdin", "-c", "repl"])
def test_function_without_a_source_file(options):
    ran = subprocess.run([sys.executable, *options], input=SCRIPT, capture_output=True, text=True)
    assert ran.stdout.splitlines() == [str(np.array([4.0, 8.0])), str(np.array([3.0, 12.0]))]


def test_function_from_a_notebook_cell():
    space = {"__name__": "__main__", "np": np}
    exec(compile("def g(v):\n    return np.sin(v)", "<cell 1>", "exec"), space)
    exec(compile("f = lambda x: g(x) * x[0]", "<cell 2>", "exec"), space)
    check(space["f"])
