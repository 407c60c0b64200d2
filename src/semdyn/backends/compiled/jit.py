"""Written code as machine code for this processor, compiled in memory."""

import ctypes

import llvmlite.binding as llvm

from semdyn.backends.compiled.ir import Code

ENTRY = "advance"
# Weights that die away end as subnormal numbers, which can slow an Intel processor fortyfold.
# For the length of a call, two bits of x86's control register make them count as zero.
FLUSHING = f"""
declare void @llvm.x86.sse.stmxcsr(ptr)
declare void @llvm.x86.sse.ldmxcsr(ptr)
define double @flushing(ptr %run, ptr %scratch) nounwind {{
%callers = alloca i32
%ours = alloca i32
call void @llvm.x86.sse.stmxcsr(ptr %callers)
%bits = load i32, ptr %callers
%flushed = or i32 %bits, {0x8040}
store i32 %flushed, ptr %ours
call void @llvm.x86.sse.ldmxcsr(ptr %ours)
%result = call double @{ENTRY}(ptr %run, ptr %scratch)
call void @llvm.x86.sse.ldmxcsr(ptr %callers)
ret double %result
}}"""


class Program:
    """The routine `ENTRY` of some code, ready to call with the addresses of its two memories."""

    def __init__(self, code: Code) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
            cpu=llvm.get_host_cpu_name(), features=_features(), opt=2, jit=True
        )
        x86 = machine.triple.startswith("x86_64")
        module = llvm.parse_assembly(str(code) + FLUSHING * x86, llvm.create_context())
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        # The code is written in vectors and tiles already, so a few quick passes are enough.
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_loop_rotate_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.PipelineTuningOptions()))
        self._engine = llvm.create_mcjit_compiler(module, machine)  # it owns the machine code
        self._engine.finalize_object()
        signature = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p, ctypes.c_void_p)
        self.call = signature(self._engine.get_function_address("flushing" if x86 else ENTRY))


def _features() -> str:
    try:
        return str(llvm.get_host_cpu_features().flatten())
    except RuntimeError:  # some systems do not tell; the processor's name then decides
        return ""
