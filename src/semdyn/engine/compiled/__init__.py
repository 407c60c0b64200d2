"""The CPU's fast path: machine code written for one layout, which trains one run at a time.

The functions here do not compute. They run once per layout and write the instructions that will,
as LLVM's intermediate representation; llvmlite turns that into machine code in memory. `batch` is
the way in.
"""
