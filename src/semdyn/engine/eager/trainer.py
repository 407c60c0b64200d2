"""What descent and the flow share on torch: a batch's tensors, its chunks and its record."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from semdyn.arrays import Array
from semdyn.engine.batch import Batch, is_shared
from semdyn.engine.dynamics import searches
from semdyn.engine.dynamics.ops import EagerOps, Ops

Tensors: TypeAlias = dict[str, Tensor]
TORCH: Ops = EagerOps(torch, torch.sigmoid)


def packed(matrices: Sequence[Tensor]) -> Tensor:
    """Concatenate matrices into one row per run, undoing `Ops.unpack`."""
    return torch.cat([matrix.flatten(1) for matrix in matrices], dim=1)[:, None]


def rows_of(constant: Tensor, rows: Tensor) -> Tensor:
    """Return some rows of a constant. One that all runs share is not copied."""
    if constant.stride(0) == 0:
        return constant[:1].expand(len(rows), *constant.shape[1:])
    return constant[rows]


@contextmanager
def full_precision() -> Iterator[None]:
    """Multiply float32 matrices in float32, even if the site or the caller has allowed TF32."""
    try:
        before = torch.get_float32_matmul_precision()
    except RuntimeError:  # raised once TF32 was allowed through torch's newer `fp32_precision`
        before = "high"
    torch.set_float32_matmul_precision("highest")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)


class TorchTrainer(ABC):
    """Trains a chunk of steps at a time, and waits for the device only between chunks.

    `chunk` takes its steps without reading any value back, and returns a history of them. `observe`
    then searches that history for snapshots and crossings.

    `runs` has the tensors that change, and `constants` those that do not. Their first axis is the
    *row*: runs that have ended are dropped from both, once they are a fifth of the rows.
    `runs["index"]` maps a row to its run in `recorded`, which keeps them all.
    """

    path = "torch"

    @torch.inference_mode()
    @full_precision()
    def __init__(self, batch: Batch, device: str) -> None:
        self.batch, self.layout, self.device = batch, batch.layout, torch.device(device)
        self.dtype: torch.dtype = getattr(torch, self.layout.dtype)
        count = len(batch.state)
        self.constants = {name: self._tensor(a, self.dtype) for name, a in batch.constants.items()}
        self.constants |= {name: self._tensor(a) for name, a in batch.controls.items()}
        self.runs = {
            "index": torch.arange(count, device=self.device),
            "state": self._tensor(batch.state[:, None], self.dtype),
            "clock": self._tensor(np.zeros(count)),
            "diverged": self._tensor(np.zeros(count), torch.bool),
            "ended": self._tensor(np.zeros(count), torch.bool),
        }
        self.recorded = {
            name: self.runs["clock"].new_full((count, *shape), torch.nan)
            for name, shape in batch.recorded.items()
        } | {name: self.runs[name].clone() for name in ("state", "diverged")}
        sizes = batch.controls.get("ties", np.zeros((1, 1, 1)))[:, 0]
        self._ties = sorted({(int(m), int(sizes[row, m])) for row, m in np.argwhere(sizes)})
        self.prepare()

    def _tensor(self, array: Array, dtype: torch.dtype = torch.float64) -> Tensor:
        if array.ndim == 1:
            array = array[:, None, None]
        if is_shared(array) and not array.flags.writeable:
            # Nothing writes to a shared table, and a copy for each batch would fragment the heap.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                table = torch.from_numpy(array[:1])
            return table.to(self.device, dtype).expand(array.shape)
        return torch.tensor(array, dtype=dtype, device=self.device)

    @abstractmethod
    def prepare(self) -> None:
        """Add the algorithm's own entries to `runs` and `constants`."""

    def next_chunk(self) -> tuple[Tensors, int]:
        """Return the arguments of the next call to `chunk`."""
        return self.runs, self.layout.chunk

    @abstractmethod
    def chunk(self, runs: Tensors, steps: int) -> Tensors:
        """Return the new entries of `runs` after some steps, and a history of those steps.

        This must neither change `runs` nor wait for the device.
        """

    @abstractmethod
    def observe(self, history: Tensors, live: Tensor) -> None:
        """Record the snapshots and crossings in a chunk, for the rows that are `live`."""

    @property
    def finished(self) -> bool:
        return not len(self.runs["index"])

    @property
    def progress(self) -> float:
        left = (1 - self.runs["clock"] / self.constants["end"]).masked_fill(self.runs["ended"], 0)
        return 1 - float(left.nansum()) / len(self.batch.state)

    @torch.inference_mode()
    @full_precision()
    def advance(self) -> None:
        live = ~self.runs["ended"].flatten()
        history = self.chunk(*self.next_chunk())
        runs = self.runs | {name: history[name] for name in history.keys() & self.runs}
        self.runs = runs
        self.observe(history, live)
        # Decaying weights would stay subnormal for ever, and that is slow on Intel processors.
        for state in (runs[name] for name in ("state", "rate") if name in runs):
            state.masked_fill_(state.abs() < torch.finfo(self.dtype).tiny, 0)
        ended = runs["ended"].flatten()
        rows = (ended & live).nonzero()[:, 0]
        if len(rows):
            for name in ("state", "diverged"):
                self.recorded[name][runs["index"][rows]] = runs[name][rows]
            if ended.sum() >= 0.2 * len(ended):
                self._keep((~ended).nonzero()[:, 0])

    def _keep(self, rows: Tensor) -> None:
        self.constants = {name: rows_of(part, rows) for name, part in self.constants.items()}
        self.runs = {name: part[rows] for name, part in self.runs.items()}

    def strengths(self, blocks: Tensor, rows: Tensor | slice) -> Tensor:
        """Return the recorded modes' strengths, (…, row, mode), from blocks of UᵀWV."""
        blocks = blocks.double()
        strengths = blocks.diagonal(dim1=-2, dim2=-1).clone()
        for first, size in self._ties:
            tie = slice(first, first + size)
            tied = blocks[..., tie, tie]
            if size == 2:
                values = torch.stack(
                    searches.tied_pair_strengths(TORCH, *tied.flatten(-2).unbind(-1)), dim=-1
                )
            else:  # a diverged run's entries must not reach LAPACK, and its strengths stay NaN
                values = torch.linalg.svdvals(tied.nan_to_num(0, 0, 0))
                values += 0 * tied.sum((-2, -1))[..., None]
            member = self.constants["ties"][rows, :, first] == size
            strengths[..., tie] = values.where(member, strengths[..., tie])
        return strengths[..., : self.layout.modes]

    def waiting(self, live: Tensor) -> Tensor:
        """Return which levels are still to be crossed, (row, mode, 3)."""
        uncrossed = self.recorded["crossing"][self.runs["index"]].isnan()
        return uncrossed & ~self.constants["levels"].isnan() & live[:, None, None]

    def due(self, first: Tensor, live: Tensor) -> Tensor:
        """Return which snapshots, (row, snapshot), lie in the chunk that began at clock `first`."""
        clocks = self.constants["snapshot_clocks"]
        due = ((clocks > first) | (first == 0)) & (clocks <= self.runs["clock"])
        return due[:, 0] & live[:, None]

    def snapshot(self, rows: Tensor, slots: Tensor, block: Tensor, **others: Tensor) -> None:
        """Store a snapshot for each of `rows`: its strengths, its `loss` and any `states`."""
        for name, values in (others | {"strength": self.strengths(block, rows)}).items():
            if name in self.recorded:
                record = self.recorded[name]
                shaped = values.reshape(len(rows), *record.shape[2:])
                record[self.runs["index"][rows], slots] = shaped.double()

    def note_test(self, rows: Tensor, loss: Tensor, clock: Tensor) -> None:
        """Store a test loss and its clock, for each of `rows` in which it is the least so far."""
        record, runs = self.recorded["least"], self.runs["index"][rows]
        new = torch.stack([loss.flatten().double(), clock.flatten()], dim=1)
        record[runs] = new.where(
            searches.is_new_minimum(new[:, :1], record[runs, :1]), record[runs]
        )

    def _changing(self) -> list[tuple[str, Tensors, str]]:
        """List each tensor of a checkpoint: its key there, and its dictionary and name here."""
        owners = {"torch": self.runs, "record": self.recorded}
        return [(f"{o}.{name}", parts, name) for o, parts in owners.items() for name in parts]

    def save(self) -> dict[str, Array]:
        return {key: parts[name].cpu().numpy().copy() for key, parts, name in self._changing()}

    @torch.inference_mode()
    def restore(self, saved: Mapping[str, Array]) -> None:
        if set(saved) == {key for key, _, _ in self._changing()}:
            self._keep(torch.tensor(saved["torch.index"], device=self.device))
            for key, parts, name in self._changing():
                parts[name] = torch.tensor(saved[key], device=self.device)

    def record(self) -> dict[str, Array]:
        record = self.batch.completed({n: part.cpu().numpy() for n, part in self.recorded.items()})
        return record | {"state": record["state"][:, 0], "diverged": record["diverged"][:, 0, 0]}
