"""Runs a function of `Ops` as machine code, outside any training loop."""

import numpy as np

from semdyn.engine.compiler.ir import DOUBLE, INTEGER, Value
from semdyn.engine.compiler.jit import ENTRY, Program, vectors
from semdyn.engine.compiler.lanes import Lanes
from semdyn.engine.compiler.memory import HostMemory
from semdyn.engine.compiler.target import Target
from semdyn.engine.compiler.tracing import Tracer


def compiled(function, *arrays, element=DOUBLE, lanes=False):
    """The matrices that `function(xp, *arrays)` returns. With `lanes`, those of the second lane."""
    target = (Lanes if lanes else Target)(*vectors())
    run, xp = target.run, Tracer(target, element)

    def body(_):
        views = [run.new(*a.shape, element=element, name=f"in{n}") for n, a in enumerate(arrays)]
        with target.all_lanes():
            stored = []
            for n, result in enumerate(function(xp, *map(xp.wrap, views))):
                if isinstance(result, Value):
                    run.new(1, 1, name=f"out{n}")[0] = result
                else:
                    stored.append((run.new(*result.shape, name=f"out{n}"), result))
            xp.assign([out for out, _ in stored], [result for _, result in stored])

    target.code.routine(body, INTEGER, name=ENTRY)
    memory, scratch = HostMemory(run, 1 + lanes), HostMemory(target.scratch, 1)
    for n, array in enumerate(arrays):
        memory[f"in{n}"] = np.stack([-array, array] if lanes else [array])
    program = Program(str(target.code))
    program.call(memory.whole.ctypes.data, scratch.whole.ctypes.data, 0, 0)
    return [memory[name][-1] for name in run.fields if name.startswith("out")]
