"""The kinds of network that `network.module` can name.

`architecture` is their interface, which `dense` and `module` implement. The rest serves torch
modules:

- `spec` is what planning knows of one, as plain data, and `probe` finds that out, with an
  `inventory` of its members;
- `instance` is one run's own module, and `rebuilding` uses it before and after training;
- `eager` calls a module for a batch of runs, by `vmap` or in a loop, with `unfused` layers;
- `tracing` turns it into graphs, with which `traced` serves the compiler;
- `builtin` lists those that semdyn ships.
"""
