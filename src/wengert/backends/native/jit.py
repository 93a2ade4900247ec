"""From LLVM IR to machine code in this process."""

import itertools
import threading
from collections.abc import Sequence
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from wengert.backends.native.code import Module
from wengert.backends.native.processor import processor

_lock = threading.RLock()
_numbers = itertools.count()


def _target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=processor().name,
        features=processor().features,
        opt=2,
        reloc="pic",
        codemodel="small",
    )


@cache
def _toolchain() -> tuple[Any, Any]:
    machine = _target_machine()
    return machine, llvm.create_lljit_compiler(use_jit_link=True)


def _optimise(module: Any, machine: Any) -> None:
    # Kernels arrive fused and vectorised, so LLVM only tidies scalar code.
    tuning = llvm.create_pipeline_tuning_options(speed_level=1)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = False
    builder = llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(module, builder)


def link(module: Module, exports: Sequence[str]) -> Any:
    """A library that maps each export to its address. The code is freed with it."""
    with _lock:
        machine, jit = _toolchain()
        parsed = llvm.parse_assembly(module.text(), llvm.create_context())
        parsed.triple, parsed.data_layout = machine.triple, str(machine.target_data)
        parsed.verify()
        _optimise(parsed, machine)
        builder = llvm.JITLibraryBuilder().add_object_img(machine.emit_object(parsed))
        builder.add_current_process()
        for name, address in module.symbols.items():
            builder.import_symbol(name, address)
        for name in exports:
            builder.export_symbol(name)
        return builder.link(jit, f"wengert{next(_numbers)}")
