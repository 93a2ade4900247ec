"""Programs as text."""

import dataclasses
from collections.abc import Iterable

from wengert.errors import Location
from wengert.ir.program import ArrayType, Atom, Block, Const, Op


def format_program(program: Block) -> str:
    """One operation a line, under the line of the user's code that it came from."""
    printer = _Printer()
    printer.block("program", program, "")
    return "\n".join(printer.lines)


class _Printer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.names: dict[Atom, str] = {}
        self.location: Location | None = None

    def atom(self, x: Atom) -> str:
        if isinstance(x, Const):
            return f"<constant {self.type(x.type)}>" if x.fill is None else str(x.fill)
        return self.names.setdefault(x, f"v{len(self.names)}")

    def type(self, t: ArrayType) -> str:
        dtype = "bool" if t.dtype.kind == "b" else f"{t.dtype.kind}{8 * t.dtype.itemsize}"
        extents = ",".join(str(n) if isinstance(n, int) else self.atom(n) for n in t.shape)
        return f"{dtype}[{extents}]" if t.shape else dtype

    def uses(self, atoms: Iterable[Atom]) -> str:
        return ", ".join(map(self.atom, atoms))

    def definitions(self, atoms: Iterable[Atom]) -> str:
        return ", ".join(f"{self.atom(x)}: {self.type(x.type)}" for x in atoms)

    def block(self, title: str, block: Block, indent: str) -> None:
        self.lines.append(f"{indent}{title}({self.definitions(block.params)}):")
        for op in block.ops:
            self.op(op, indent + "  ")
        self.lines.append(f"{indent}  return {self.uses(block.results)}")

    def op(self, op: Op, indent: str) -> None:
        if op.location is not None and op.location != self.location:
            self.lines.append(f"{indent}# {op.location}  {op.location.source}".rstrip())
        self.location = op.location
        primitive: object = op.primitive
        fields = dataclasses.fields(primitive) if dataclasses.is_dataclass(primitive) else []
        shown = ", ".join(str(getattr(op.primitive, f.name)) for f in fields if f.repr)
        call = f"{op.primitive.name}{f'[{shown}]' if shown else ''}({self.uses(op.operands)})"
        results = f"{self.definitions(op.results)} = " if op.results else ""
        self.lines.append(indent + results + call)
        for title, block in zip(("then", "else") if len(op.blocks) == 2 else ("body",), op.blocks):
            self.block(title, block, indent + "  ")
