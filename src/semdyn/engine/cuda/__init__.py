"""The fused CUDA kernel: the compiler's code for a card, which trains a whole chunk in one launch.

`sizing` says which networks fit. `card_target` has the two ways to spread runs over a card,
and `ptx` writes a layout's kernel in one of them. `trainer` launches it through `driver`, once
`check` has seen it agree with the CPU.
"""
