"""The user's own starting weights, from an archive or a function."""

import re
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self
from zipfile import BadZipFile

import numpy as np

from semdyn.arrays import Array
from semdyn.data import Table
from semdyn.engine.dynamics.layout import Layout
from semdyn.engine.dynamics.ops import Shape
from semdyn.engine.training.settings import NetworkKeys
from semdyn.engine.training.start import STARTS, Unrotated
from semdyn.engine.training.task import Task
from semdyn.errors import InputError, suggest
from semdyn.fingerprint import fingerprint
from semdyn.keys import key
from semdyn.seeding import Stream, generator
from semdyn.usercode import UserFunction, names_function

# The arguments that a start's function is given, if it has parameters of these names.
SUPPLIED = ("rng", "seed", "shapes", "table")


@dataclass(frozen=True, kw_only=True)
class OwnStart(Unrotated):
    """A start from the user's matrices `w1`, `w2`, …, each (to, from), and any biases `b1`, …."""

    name: ClassVar[str] = "own"
    version: ClassVar[int] = 1

    function: str = key("", "The function, as `file.py:name`, unless the weights are fixed.")
    arguments: dict[str, Any] | None = key(None, "Its parameters.")
    # The arrays, or the function's source. It is hashed into the id and frozen with the plan.
    attachment: Mapping[str, Array] = field(default_factory=dict, compare=False, repr=False)
    # The fingerprint of the weights that the function returned, by seed.
    drawn: dict[int, float] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def read(cls, init: str, arguments: Mapping[str, Any], folder: Path) -> Self:
        """Read the archive or function that a value of `init` names. Raises `InputError`."""
        if names_function(init):
            code = UserFunction.read(init, folder)
            settled = code.settled(arguments, SUPPLIED) or None
            return cls(function=code.reference, arguments=settled, attachment=code.attachment)
        if not init.lower().endswith((".npz", ".pt")):
            fix = "Or give weights of your own, as start.npz, start.pt or file.py:name."
            raise InputError(f"{init!r} is not known. {suggest(init, STARTS)} {fix}")
        path = folder / Path(init).expanduser()
        try:
            if init.lower().endswith(".pt"):
                return cls(attachment=_numbers(_read_tensors(path), finite=False))
            with np.load(path) as archive:
                return cls(attachment=_numbers(dict(archive), finite=False))
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}. Paths start at the sweep file.") from None
        except InputError:
            raise
        except (ValueError, TypeError, EOFError, BadZipFile):
            fix = "Save it with numpy.savez(path, w1=…, w2=…)."
            raise InputError(f"{path} is no archive of plain arrays. {fix}") from None

    def given(
        self, shapes: Sequence[Shape] | Mapping[str, Any], table: Table, seed: int
    ) -> Mapping[str, Array]:
        """Return the user's arrays by name. `shapes` are the layers', or a module's by name."""
        if not self.function:
            return self.attachment
        supply = {
            "rng": lambda: generator(seed, Stream.WEIGHTS),
            "seed": lambda: seed,
            "shapes": lambda: copy(shapes),
            "table": table.training_values.copy,
        }
        code = UserFunction.attached(self.function, self.attachment)
        result = code.call(self.arguments or {}, supply)
        if not isinstance(result, Mapping):
            layers = result if isinstance(result, list | tuple) else [result]
            result = {f"w{number}": layer for number, layer in enumerate(layers, 1)}
        arrays = _numbers(result)
        self.drawn[seed] = fingerprint({name: np.atleast_1d(a) for name, a in arrays.items()})
        return arrays

    def weights(self, network: NetworkKeys, layout: Layout, task: Task, seed: int) -> list[Array]:
        shapes, depth = layout.table_shapes, layout.dense.depth
        arrays = _numbers(self.given(shapes[:depth], task.table, seed))
        wanted = {f"w{n}": shape for n, shape in enumerate(shapes[:depth], 1)}
        wanted |= {f"b{n}": shape for n, shape in enumerate(shapes[depth:], 1)}
        extra = sorted(arrays.keys() - wanted.keys())
        if extra:
            if not re.fullmatch(r"[wb]\d+", extra[0]):
                fix = "Name the layers w1, w2, … and any biases b1, b2, …."
                raise InputError(f"it has an array called {extra[0]}. {fix}")
            fix = (
                "Set bias: true" if extra[0][0] == "b" and not layout.dense.bias else "Check depth"
            )
            raise InputError(f"the network has no place for {extra[0]}. {fix}, or remove it.")
        weights = []
        for name, shape in wanted.items():
            if name.startswith("b"):
                array = arrays.get(name, np.zeros(shape)).reshape(-1, 1)
            else:
                array = arrays.get(name, np.zeros(0))
            if array.shape != shape:
                found = f"has the shape {array.shape}" if array.size else "is missing"
                if name == "w1" and array.ndim == 2 and len(array) == shape[1] != array.shape[1]:
                    raise InputError(f"w1 {found}, and layers are (to, from). Transpose them.")
                raise InputError(
                    f"{name} {found}, and the network needs {shape}, as (to, from). Fix it, or "
                    "check hidden and depth."
                )
            weights.append(array)
        return weights


def _read_tensors(path: Path) -> dict[str, Any]:
    """Read a file of `torch.save`. It may hold only tensors, so that none of its code can run."""
    import torch

    fix = "Save it with torch.save(module.state_dict(), path)."
    with path.open("rb") as file:
        try:
            content = torch.load(file, map_location="cpu", weights_only=True)
        except Exception:  # a damaged file can raise nearly anything
            raise InputError(f"{path} is no file of plain tensors. {fix}") from None
    if not isinstance(content, Mapping) or not all(map(torch.is_tensor, content.values())):
        raise InputError(f"{path} holds something else than tensors by name. {fix}")
    return dict(content)


def _numbers(arrays: Mapping[str, Any], *, finite: bool = True) -> dict[str, Array]:
    """Convert arrays or tensors to float64. A module's file may have masks that are not finite."""
    numbers = {}
    for name, given in sorted(arrays.items()):
        if hasattr(given, "is_complex") and not given.is_complex():  # a tensor
            given = given.detach().cpu().to_dense().double().numpy()
        array = np.asarray(given)
        if array.dtype.kind not in "biuf" or (finite and not np.isfinite(array).all()):
            raise InputError(f"{name} holds something else than finite real numbers. Fix it.")
        numbers[str(name)] = np.array(array, dtype=np.float64)
    return numbers
