"""Checkpoints: the saved work of a shard that is not finished.

A checkpoint is one .npz file, which each new checkpoint replaces atomically. It holds no pickle.
Its member `index` is JSON with all that is not an array. `N.name` is a variable of finished block
N, `state.name` an array of the trainer's state, and `finals` the final states of earlier phases,
end to end. `job.work` explains how a job resumes from these bit for bit.

`salvage` turns the finished runs in a checkpoint into a shard, when its jobs keep dying.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Self

import numpy as np

from semdyn.arrays import Array
from semdyn.store.block import Block, Header, Runs, pairs
from semdyn.store.files import (
    FORMAT,
    DamagedError,
    Deferred,
    check_format,
    files_in,
    read_arrays,
    write_arrays,
)
from semdyn.store.folder import Store
from semdyn.store.manifest import Manifest
from semdyn.store.origins import Origin, origins_from
from semdyn.store.shards import write_shard
from semdyn.sweep.draws import Draws

# Raise it when the engine's state changes form. Finished batches are kept all the same.
ENGINE_STATE = 3


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """The finished results of a job, and the engine's state in the batch that was training."""

    blocks: Sequence[Block]
    errors: Mapping[str, Runs]  # the runs that failed, by their error
    training: Runs  # of the batch in training, by the id of the training
    state: Mapping[str, Array]  # as that batch's trainer saved it
    seconds: float  # spent so far
    progress: float  # finished runs, plus fractions for those in training
    # The final states that later phases will go on from, by the id of the training and the seed.
    finals: Mapping[tuple[str, int], Array] = field(default_factory=dict)
    origins: Sequence[Origin] = ()  # the jobs so far
    draws: Draws = field(default_factory=dict)  # the fingerprints of their draws

    def write(self, store: Store, name: str) -> None:
        """Replace the shard's checkpoint."""
        index = {
            "format": FORMAT,
            "engine": ENGINE_STATE,
            "blocks": [block.header.to_json() for block in self.blocks],
            "errors": self.errors,
            "training": self.training,
            "state": list(self.state),
            "finals": [[*run, len(final)] for run, final in self.finals.items()],
            "seconds": self.seconds,
            "progress": self.progress,
            "origins": self.origins,
            "draws": self.draws,
        }
        arrays = {"index": np.frombuffer(json.dumps(index).encode(), dtype=np.uint8)}
        arrays |= {f"state.{key}": part for key, part in self.state.items()}
        arrays["finals"] = np.concatenate([np.empty(0), *self.finals.values()])
        results = (
            (f"{number}.{key}", part)
            for number, block in enumerate(self.blocks)
            for key, part in block.values.items()
        )
        write_arrays(store.checkpoint(name), chain(arrays.items(), results))

    @classmethod
    def read(cls, store: Store, name: str) -> Self:
        """Read the shard's checkpoint. Raises `DamagedError` or `FileNotFoundError`.

        The blocks' values stay in the file, which remains open for as long as the blocks are in
        use.
        """
        arrays = read_arrays(store.checkpoint(name))
        try:
            index = json.loads(arrays["index"].tobytes())
            check_format(store.checkpoint(name), index["format"])
            blocks = [
                Block(
                    Header.from_json(data),
                    Deferred({key: arrays.readers[f"{n}.{key}"] for key in data["variables"]}),
                )
                for n, data in enumerate(index["blocks"])
            ]
            state = {key: arrays[f"state.{key}"] for key in index["state"]}
            runs = index.get("finals", [])  # format 1 has none
            parts = (
                np.split(arrays["finals"], np.cumsum([size for *_, size in runs])) if runs else []
            )
            finals = {
                (point, seed): part for (point, seed, _), part in zip(runs, parts, strict=False)
            }
        except KeyError:
            raise DamagedError(store.checkpoint(name), "lacks some of its arrays") from None
        training = index["training"]
        if index["engine"] != ENGINE_STATE:  # the batch in training starts again
            training, state = [], {}
        numbers, draws = (index["seconds"], index["progress"]), index.get("draws", {})
        origins = origins_from(index.get("origins", ()))
        return cls(blocks, index["errors"], training, state, *numbers, finals, origins, draws)


def checkpoint_indices(store: Store) -> dict[str, dict[str, Any]]:
    """Return each checkpoint's index, by the shard's name, without reading its arrays."""
    found = {}
    for path in files_in(store.checkpoints, ".npz"):
        # A damaged one counts for nothing here. Whoever reads it whole will name it.
        with suppress(Exception), np.load(path, allow_pickle=False) as arrays:
            found[path.stem] = json.loads(arrays["index"].tobytes())
    return found


def checkpointed_runs(store: Store) -> dict[str, float]:
    """Return each checkpoint's `progress`, by the shard's name."""
    return {name: index["progress"] for name, index in checkpoint_indices(store).items()}


def salvage(store: Store, manifest: Manifest) -> Manifest | None:
    """Commit a checkpoint's finished runs as a shard, and remove the checkpoint and the manifest.

    Returns the manifest of the remaining runs, not yet written, or None if there are none. No job
    of the shard may be alive.
    """
    try:
        saved = Checkpoint.read(store, manifest.name)
    except (DamagedError, FileNotFoundError):
        saved = None
    done = {run for block in saved.blocks for run in pairs(block.header.runs)} if saved else set()
    if saved and done:
        part = manifest.only(done)
        write_shard(store, part, saved.blocks, saved.seconds, saved.origins, saved.draws)
    store.checkpoint(manifest.name).unlink(missing_ok=True)
    store.manifest(manifest.name).unlink(missing_ok=True)
    rest = {*pairs(manifest.runs)} - done
    return manifest.only(rest) if rest else None
