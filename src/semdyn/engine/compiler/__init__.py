"""The compiler: one layout's whole training loop as LLVM code, and that code on a CPU.

Nothing here computes. Each function runs once per layout, and writes the instructions that will.
From the bottom: `value` and `ir` write LLVM code, `memory` lays matrices out, a `target` writes the
loops over them, and `tracing` offers those as the array protocol. `descent` and `flow` write the
training loops around the traced maths, `jit` compiles them in memory, and `trainer` calls them.
"""
