"""The compiled back end: machine code for one layout, which trains one run at a time on a CPU.

Nothing here computes. Each function runs once per layout, and writes the instructions that will.
From the bottom: `ir` writes LLVM code, `loops` writes loops over matrices in it, and `tracing`
offers those as the array protocol. `descent` and `flow` write the training loops around the traced
maths, `jit` compiles them in memory, and `trainer` calls the result.
"""
