"""The GPU back end: the compiler's training loop as one CUDA kernel.

One launch takes every run of a batch through many steps. `sizing` says which networks fit, and with
how many threads. `kernel` has the two GPU targets, and generates a layout's kernel as PTX.
`trainer` launches it through `driver`, once `check` has seen it agree with the CPU.
"""
