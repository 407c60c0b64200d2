"""The maths of learning, written once as pure functions over the array protocol in `ops`.

Nothing here imports a back end. NumPy and torch run these functions directly, and the compiler
traces them into machine code. So they may branch on a layout, but never on an array's values: use
`xp.where` for that.
"""
