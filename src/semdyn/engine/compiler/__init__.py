"""The compiler, which turns one layout's whole training loop into LLVM code for a CPU or a GPU.

A small network's step takes far less time than a call into NumPy or torch. So the loop over steps
is generated as one function, with every shape a constant. Only `trainer` handles real numbers. All
other Python here runs once per layout, and *emits* the instructions that will run later. Four ideas
make that work.

**Tracing** (`ir`, `tracing`). The maths of `engine.dynamics` is called with stand-ins for its
arrays. A `Value` stands for one number, and each operator on it emits an instruction. A `Traced`
stands for a matrix. Python's own `if` and `for` are decided while tracing, so they may depend on
the layout, and leave nothing in the code. What depends on a run's numbers needs `xp.where`,
`code.when` or `code.range`.

**Laziness** (`tracing`). An operator on a `Traced` emits nothing, and only extends an expression.
Take the update of a layer:

    xp.assign([buffer], [weights + rate * (delta @ inputs.mT)])

Storing the expression emits one nest of loops. It sums a tile of the product in registers, applies
the elementwise rest to it, and stores the new weights. The gradient never reaches memory. The price
is that an expression which is used twice is computed twice, unless `xp.evaluated` stores it first.

**Targets** (`target`). The tracer decides what is fused, and asks a `Target` for the loops. There
are only three sorts: elementwise, a reduction, and a matrix product. The target decides how each is
spread over the hardware, so the same maths and training loop serve all four:

- `Target` gives a run a CPU core, with SIMD vectors along a matrix's rows;
- `Lanes` gives it one lane of a core's vectors;
- `cuda.kernel.PerThread` gives it one GPU thread;
- `cuda.kernel.PerBlock` gives it a block of GPU threads.

**Lanes** (`lanes`). A tiny matrix cannot fill a vector, but the same entry of four or eight runs
can. Under `Lanes`, a `Value` holds a number for each of those runs, and they may disagree on a
condition. So a training loop branches on `target.any(flag)`, and keeps the other runs' values with
`flag.select`. What one run needs alone, such as a snapshot, goes inside `target.each_run(flag)`. On
the other targets these reduce to plain branches.

`memory` lays the matrices out, and `context` holds what the parts of one program share. `descent`
and `flow` emit the training loops, with `recorder` for what they record. `jit` compiles the code in
memory, and `trainer` calls it.
"""
