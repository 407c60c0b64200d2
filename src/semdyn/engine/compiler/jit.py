"""Compiles LLVM code to machine code for this processor, in memory."""

import ctypes
from functools import cache
from typing import Any

import llvmlite.binding as llvm

ENTRY = "advance"
# Decaying weights end as subnormal numbers, which can slow an Intel processor fortyfold. This
# wrapper sets x86's flush-to-zero and denormals-are-zero bits for the length of a call.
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


def optimized_module(code: str, machine: Any) -> Any:
    """Parse LLVM code, and run a few quick passes on it. It is vectorised and tiled already."""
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
    """Return LLVM's target machine for this processor."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=_features(), opt=2 if optimised else 0, jit=True
    )


def vectors() -> tuple[int, int]:
    """Return this processor's vector width in float64 numbers, and its vector registers."""
    return (8, 32) if "+avx512f" in _features().split(",") else (4, 16)


@cache
def _features() -> str:
    try:
        return str(llvm.get_host_cpu_features().flatten())
    except RuntimeError:  # some systems do not tell; the processor's name then decides
        return ""


class Program:
    """The compiled routine `ENTRY`. `call` takes its two memories, a lane and a count of steps."""

    def __init__(self, code: str) -> None:
        machine = host_machine()
        x86 = machine.triple.startswith("x86_64")
        if x86:
            code += FLUSHING
        # The engine owns the machine code, and so must live as long as `call`.
        self._engine = llvm.create_mcjit_compiler(optimized_module(code, machine), machine)
        self._engine.finalize_object()
        signature = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_void_p] * 2, *[ctypes.c_int64] * 2)
        self.call = signature(self._engine.get_function_address("flushing" if x86 else ENTRY))
