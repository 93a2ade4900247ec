"""Cutting a loop into chunks for the threads. The cuts do not depend on how many there are."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from wengert.backends.native import workers
from wengert.backends.native.addressing import Size
from wengert.backends.native.code import ATTRIBUTES, Function, Value
from wengert.ir import INT

# In operations on single elements. Sharing costs about a microsecond, if the threads are awake.
LEAST_SHARED = 300_000
_LEAST_IN_CHUNK = 40_000
_MOST_CHUNKS = 256

_NAME = re.compile(r"(?<!label )%[\w.]+")


class Chunk(NamedTuple):
    number: Size
    start: Size
    length: Size
    thread: Size


def chunk_length(n: int, work: float, multiple: int = 1) -> int:
    """Of a loop of `n` trips that does this much work in all."""
    if work < LEAST_SHARED:
        return n
    chunks = min(_MOST_CHUNKS, int(work // _LEAST_IN_CHUNK))
    return min(n, -(-n // (chunks * multiple)) * multiple)


@contextmanager
def shared(code: Function, n: int, length: int) -> Iterator[Chunk]:
    """What is written inside runs once for each chunk, on any thread.

    It may read the registers around it, but must not change a `Variable` from there, or jump out.
    """
    if length >= n:
        yield Chunk(0, 0, n, 0)
        return

    def chunk(number: Value, thread: Size) -> Chunk:
        start = number * length
        count = (start + length > n).select(n - start, length) if n % length else length
        return Chunk(number, start, count, thread)

    if workers.thread_count() == 1:
        with code.counting(-(-n // length)) as number:
            yield chunk(number, 0)
        return
    name, outer = code.fresh(f"{code.name}.chunk"), (code.prologue, code.lines)
    heading = f"@{name}(ptr noalias %context, i64 %chunk, i64 %thread) {ATTRIBUTES}"
    body = Function(code.module, name, f"define internal void {heading}")
    code.prologue, code.lines = body.prologue, body.lines
    code.forget()
    yield chunk(Value(code, "%chunk", INT), Value(code, "%thread", INT))
    code.line("ret void")
    code.prologue, code.lines = outer
    code.forget()
    _call(code, body, -(-n // length))


def _call(code: Function, body: Function, chunks: int) -> None:
    """Pass the registers that the body reads in a structure, and load them under the same names."""
    text = [*body.prologue, *body.lines]
    own = {"%context", "%chunk", "%thread", *(line.partition(" = ")[0] for line in text)}
    free = [x for x in dict.fromkeys(_NAME.findall("\n".join(text))) if x not in own]
    types = [code.values[x].type if x in code.values else "ptr" for x in free]
    structure = f"{{{', '.join(types)}}}"
    context = code.stack(structure)
    for k, (x, type) in enumerate(zip(free, types)):
        field = partial("getelementptr {}, ptr {}, i32 0, i32 {k}".format, structure, k=k)
        code.line(f"store {type} {x}, ptr {code.assign(field(context))}")
        body.prologue.append(f"{x}.at = {field('%context')}")
        body.prologue.append(f"{x} = load {type}, ptr {x}.at")
    share = code.module.address_of(None, workers.share_address())
    code.invoke(share, "void", f"ptr @{body.name}", f"ptr {context}", f"i64 {chunks}")
