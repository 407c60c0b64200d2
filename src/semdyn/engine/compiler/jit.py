"""Written code as machine code for this processor, compiled in memory."""

import ctypes
from functools import cache
from typing import Any

import llvmlite.binding as llvm

ENTRY = "advance"
# Weights that die away end as subnormal numbers, which can slow an Intel processor fortyfold.
# For the length of a call, two bits of x86's control register make them count as zero.
FLUSHING = f"""
declare void @llvm.x86.sse.stmxcsr(ptr)
declare void @llvm.x86.sse.ldmxcsr(ptr)
define double @flushing(ptr %run, ptr %scratch, i64 %lane, i64 %steps) nounwind {{
%callers = alloca i32
%ours = alloca i32
call void @llvm.x86.sse.stmxcsr(ptr %callers)
%bits = load i32, ptr %callers
%flushed = or i32 %bits, {0x8040}
store i32 %flushed, ptr %ours
call void @llvm.x86.sse.ldmxcsr(ptr %ours)
%result = call double @{ENTRY}(ptr %run, ptr %scratch, i64 %lane, i64 %steps)
call void @llvm.x86.sse.ldmxcsr(ptr %callers)
ret double %result
}}"""


def tidied(code: str, machine: Any) -> Any:
    """The module of some code. It is in vectors and tiles already, so a few quick passes do."""
    module = llvm.parse_assembly(code, llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.PipelineTuningOptions()))
    return module


def host_machine(*, optimised: bool = True) -> Any:
    """This processor, as LLVM's target."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=_features(), opt=2 * optimised, jit=True
    )


def vectors() -> tuple[int, int]:
    """The float64 numbers in a vector of this processor, and how many vectors it holds."""
    return (8, 32) if "+avx512f" in _features().split(",") else (4, 16)


@cache
def _features() -> str:
    try:
        return str(llvm.get_host_cpu_features().flatten())
    except RuntimeError:  # some systems do not tell; the processor's name then decides
        return ""


class Program:
    """The routine `ENTRY` of some code. `call` takes its two memories, a lane, and a number."""

    def __init__(self, code: str) -> None:
        machine = host_machine()
        x86 = machine.triple.startswith("x86_64")
        # It owns the machine code.
        self._engine = llvm.create_mcjit_compiler(tidied(code + FLUSHING * x86, machine), machine)
        self._engine.finalize_object()
        signature = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_void_p] * 2, *[ctypes.c_int64] * 2)
        self.call = signature(self._engine.get_function_address("flushing" if x86 else ENTRY))
