"""From LLVM IR to machine code in this process."""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from wengert.backends.native import disk_cache
from wengert.backends.native.assumptions import UnmetAssumption
from wengert.backends.native.code import Module
from wengert.backends.native.processor import processor
from wengert.locks import AWAITED, LOADING

_RECIPE = "1"  # Raise it when the options of this module change: it is part of the cache's keys.
_numbers = itertools.count()
AWAITED.append(llvm.ffi.lib._lock)  # Any thread may be freeing code, in a finaliser.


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
    try:
        return _target_machine(), llvm.create_lljit_compiler(use_jit_link=True)
    except RuntimeError as error:
        raise UnmetAssumption(f"LLVM cannot make code for this platform ({error})") from error


def _optimise(module: Any, machine: Any) -> None:
    # Kernels arrive fused and vectorised, so LLVM only tidies scalar code.
    tuning = llvm.create_pipeline_tuning_options(speed_level=1)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = False
    builder = llvm.create_pass_builder(machine, tuning)
    passes = builder.getModulePassManager()
    passes.run(module, builder)
    with suppress(AttributeError):  # llvmlite's own `close` misses this method, and leaks 60 kB.
        llvm.newpassmanagers.NewPassManager._dispose(passes)
        passes.detach()


def _machine_code(text: str) -> bytes:
    machine, _ = _toolchain()
    versions = str(llvm.llvm_version_info), llvmlite.__version__, _RECIPE
    key = disk_cache.key_of(*versions, machine.triple, *map(str, processor()), text)
    code = disk_cache.load(key)
    if code is None:
        parsed = llvm.parse_assembly(text, llvm.create_context())
        parsed.triple, parsed.data_layout = machine.triple, str(machine.target_data)
        parsed.verify()
        _optimise(parsed, machine)
        disk_cache.store(key, code := machine.emit_object(parsed))
    return code


def link(module: Module, exports: Sequence[str]) -> Any:
    """A library that maps each export to its address. The code is freed with it."""
    with LOADING:
        _, jit = _toolchain()
        builder = llvm.JITLibraryBuilder().add_object_img(_machine_code(module.text()))
        builder.add_current_process()
        for name, address in module.symbols.items():
            builder.import_symbol(name, address)
        for name in exports:
            builder.export_symbol(name)
        try:
            return builder.link(jit, f"wengert{next(_numbers)}")
        except RuntimeError as error:
            raise UnmetAssumption(f"LLVM cannot link its code here ({error})") from error
