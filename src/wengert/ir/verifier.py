"""Checks that a program is well formed. Every program passes before a back end sees it."""

from wengert.ir.program import Atom, Block, Var


def verify(program: Block) -> None:
    """Raise AssertionError unless each variable is defined once, before use, with its type."""
    _verify_block(program, set())


def _verify_block(block: Block, visible: set[Var]) -> None:
    defined: list[Var] = []

    def introduce(variables: tuple[Var, ...]) -> None:
        for variable in variables:
            if variable in visible:
                raise AssertionError("a variable is defined twice")
            require([n for n in variable.shape if isinstance(n, Var)], "an extent")
            visible.add(variable)
            defined.append(variable)

    def require(atoms: tuple[Atom, ...] | list[Var], role: str) -> None:
        if any(isinstance(x, Var) and x not in visible for x in atoms):
            raise AssertionError(f"{role} is used where it is not defined")

    introduce(block.params)
    for op in block.ops:
        require(op.operands, f"an operand of {op.primitive.name}")
        for inner in op.blocks:
            _verify_block(inner, visible)
        types = op.primitive.result_types(*op.operands, *op.blocks)  # type: ignore[arg-type]
        if list(types) != [x.type for x in op.results]:
            raise AssertionError(f"the results of {op.primitive.name} have the wrong types")
        introduce(op.results)
    require(block.results, "a result")
    visible.difference_update(defined)
