"""A layout's program as a CUDA kernel, in PTX."""

from dataclasses import dataclass
from functools import lru_cache

import llvmlite.binding as llvm

from semdyn.engine.compiler.context import Context, Signature
from semdyn.engine.compiler.jit import tidied
from semdyn.engine.compiler.memory import Memory
from semdyn.engine.compiler.program import write_training
from semdyn.engine.compiler.value import INTEGER, Value
from semdyn.engine.cuda.card_target import GLOBAL, CardTarget, PerBlock, PerThread
from semdyn.engine.cuda.driver import MIN_CAPABILITY

# Its parameters are the addresses of all runs' memory and of their status, and a number of steps.
KERNEL = "train"


@dataclass(frozen=True)
class FusedKernel:
    """A kernel that takes every run through a chunk of training, and what a launch needs."""

    ptx: str
    threads: int  # in a block
    scratch_bytes: int  # of a run
    run: Memory  # of a block's runs
    status: Memory  # their `clock` and `ended` again, which is all that is fetched after a launch

    @property
    def shared_bytes(self) -> int:
        """The shared memory of a block. Threads that each have a run need none."""
        return self.scratch_bytes * (self.run.lanes == 1)


@lru_cache(maxsize=64)
def fused_kernel(signature: Signature, threads_per_run: int) -> FusedKernel:
    """The kernel for batches of one signature."""
    target = PerThread() if threads_per_run == 1 else PerBlock(threads_per_run)
    status = _write(Context(signature, target), target)
    # Without the second bound, the assembler spills registers to fit more blocks side by side.
    bounds = f'ptr @{KERNEL}, !"maxntidx", i32 {target.threads}, !"minctasm", i32 1'
    ptx = to_ptx(f"{target.code}\n!nvvm.annotations = !{{!0}}\n!0 = !{{{bounds}}}")
    return FusedKernel(ptx, target.threads, 8 * target.scratch.size, target.run, status)


def _write(kernel: Context, target: CardTarget) -> Memory:
    code, advance = kernel.code, write_training(kernel)
    status = Memory(Value(code, GLOBAL, "%status"), kernel.run.lanes, on_card=True)
    status.storing = target.alone
    copies = {status.new(name=name): getattr(kernel, name) for name in ("clock", "ended")}

    def body() -> str:
        target.enter()
        for memory in kernel.run, status:
            start, name = target.register("ctaid") * (memory.size * memory.lanes), memory.base.name
            code.line(f"{name} = getelementptr double, {GLOBAL} {name}.all, {start}")
        with code.when(kernel.ended[0].equals(0.0)):
            target.each([kernel.scratch.at(0, 1, kernel.scratch.size)], lambda: [0.0])
            advance(Value(code, INTEGER, "%steps"))
        for out, field in copies.items():
            out[0] = field[0]
        return "ret void"

    parameters = f"{GLOBAL} %run.all, {GLOBAL} %status.all, {INTEGER} %steps"
    code.define(f"ptx_kernel void @{KERNEL}({parameters})", body)
    return status


def to_ptx(code: str) -> str:
    """LLVM code as PTX for the oldest card that is supported. A driver compiles it for its own."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple("nvptx64-nvidia-cuda").create_target_machine(
        cpu="sm_{}{}".format(*MIN_CAPABILITY), opt=2, codemodel="default"
    )
    return str(machine.emit_assembly(tidied(code, machine)))
