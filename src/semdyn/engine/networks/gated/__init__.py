"""`module: gated`: linear pathways that an item's context switches on.

`module` is the network itself, in plain torch. `reduction` has its exact course from an aligned
start, which `architecture` gives to the engine as a twin.
"""
