"""Turns written code into machine code for this processor, in memory."""

import ctypes

import llvmlite.binding as llvm

from semdyn.engine.compiled.code import Code

ENTRY = "advance"


class Program:
    """The routine `ENTRY` of some code, ready to call with the addresses of its two memories."""

    def __init__(self, code: Code) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
            cpu=llvm.get_host_cpu_name(), features=_features(), opt=2, jit=True
        )
        module = llvm.parse_assembly(str(code), llvm.create_context())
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
        self.call = signature(self._engine.get_function_address(ENTRY))


def _features() -> str:
    try:
        return str(llvm.get_host_cpu_features().flatten())
    except RuntimeError:  # some systems do not tell; the processor's name then decides
        return ""
