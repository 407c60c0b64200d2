"""The interface of a back end: it is given a `Batch`, and offers a `Trainer`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from semdyn.arrays import Array
from semdyn.engine.dynamics.descent import BITS, Blocks, Showings
from semdyn.engine.dynamics.layout import Layout
from semdyn.engine.dynamics.network import Network


@dataclass(frozen=True, eq=False)
class Batch:
    """Runs of one layout, as plain arrays with a row for each: (run,) or (run, row, column).

    A run's clock counts epochs for descent, and time for the flow. `constants` are what the maths
    computes with, and `controls` steer the loop around it:

    - `end`, and `snapshot_clocks` (1, snapshot): the clock at the end, and at each snapshot;
    - `levels` (mode, 3): the strengths whose crossings are wanted, or NaN;
    - `ties` (1, watched), if modes tie: the size of each tied block, at its first mode;
    - if the layout is `resampled`, the `frequency` and `credit` (1, item) of `Showings`, and
      `mean_shown`, the items of an average epoch;
    - with blocks, the `turns` and `block_epochs` of `Blocks`. `mean_shown` is then (1, block);
    - `seed`, if the user's optimiser is called for one run after another;
    - `test_beyond`, if runs are tested: the constant that `Evaluation.test_loss` leaves out;
    - for descent `energy`, which is ½‖O‖²; for the flow `rtol` and `first_step`, and the
      `short_step` of `flow.crawling` if a user's code may have kinks.
    """

    layout: Layout
    state: Array  # (run, state size)
    constants: Mapping[str, Array]  # as `dynamics.evaluation` lists; held in the weights' precision
    controls: Mapping[str, Array]  # held in float64
    watched: int  # the number of recorded modes, plus any others that tie with them
    keep_states: bool  # whether the weights are recorded at every snapshot
    streams: Array  # each run's `stream_words` for the order of its items; (run, 0) without `sgd`
    seeds: Array  # (run,), as Python's integers

    def __getstate__(self) -> dict[str, Any]:
        """Keep one row of each constant that the runs share, which pickle would copy for each."""
        rows = {name: part[:1] for name, part in self.constants.items() if is_shared(part)}
        return vars(self) | {"constants": {**self.constants, **rows}, "shared": list(rows)}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        constants, runs = pickled["constants"], len(pickled["state"])
        for name in pickled.pop("shared"):
            constants[name] = np.broadcast_to(
                constants[name][0], (runs, *constants[name].shape[1:])
            )
        vars(self).update(pickled)

    @property
    def most_shown(self) -> int:
        """An upper bound on the items in an epoch of any run."""
        if not self.layout.resampled:
            return self.layout.n_items
        return int(self.epoch_lengths.max(initial=1))

    @property
    def epoch_lengths(self) -> Array:
        """An upper bound on the items in an epoch of each run, if the layout is `resampled`."""
        return np.asarray(np.ceil(self.controls["frequency"] / 2**BITS).sum(axis=(1, 2)))

    def orders(self, row: int, done: int, epochs: int) -> Array:
        """Return the order of one run's items, (epoch, position), in the epochs after `done`.

        Each epoch sorts its items by the next random numbers of the run's stream. An epoch with
        fewer items than `most_shown` is padded with −1.
        """
        state, increment = (
            int.from_bytes(half.astype("<u4").tobytes(), "little")
            for half in self.streams[row].reshape(2, -1)
        )
        bits, count = np.random.PCG64(0), self.layout.n_items
        bits.state = bits.state | {"state": {"state": state, "inc": increment}}
        if not self.layout.resampled:
            numbers = np.random.Generator(bits.advance(done * count)).random((epochs, count))
            return np.argsort(numbers, axis=1)
        controls, blocks = self.controls, None
        if self.layout.n_blocks:
            blocks = Blocks(controls["turns"][row], int(controls["block_epochs"][row]))
        showings = Showings(controls["frequency"][row, 0], controls["credit"][row, 0], blocks)
        rng = np.random.Generator(bits.advance(showings.total(done)))
        orders = np.full((epochs, self.most_shown), -1)
        for epoch, order in enumerate(orders, done):
            items = showings.items(epoch)
            order[: len(items)] = items[np.argsort(rng.random(len(items)))]
        return orders

    def part(self, rows: Array) -> Self:
        """Return a batch of only the runs at `rows`."""
        return replace(
            self,
            state=self.state[rows],
            constants={name: array[rows] for name, array in self.constants.items()},
            controls={name: array[rows] for name, array in self.controls.items()},
            streams=self.streams[rows],
            seeds=self.seeds[rows],
        )

    def with_network(self, network: Network, constants: Mapping[str, Array]) -> Self:
        """Return the batch with its network in the form for one path, and that form's constants."""
        if network is self.layout.network:
            return self
        layout = replace(self.layout, network=network)
        return replace(self, layout=layout, constants={**self.constants, **constants})

    def with_snapshots(self, clocks: Array) -> Self:
        """Return the batch with snapshots at other clock readings, (run, snapshot).

        Each run then ends at its last snapshot.
        """
        controls = {**self.controls, "snapshot_clocks": clocks[:, None], "end": clocks[:, -1]}
        layout = replace(self.layout, snapshots=clocks.shape[1])
        return replace(self, layout=layout, controls=controls)

    @property
    def recorded(self) -> dict[str, tuple[int, ...]]:
        """The shape of each array that is recorded for a run. They all start as NaN."""
        snapshots, modes = self.layout.snapshots, self.layout.modes
        shapes = {"strength": (snapshots, modes), "loss": (snapshots,), "crossing": (modes, 3)}
        if "test_beyond" in self.controls:
            shapes["least"] = (2,)  # the least test loss, and the clock at it
        if self.keep_states:
            shapes["states"] = (snapshots, self.layout.size)
        return shapes

    def completed(self, record: dict[str, Array]) -> dict[str, Array]:
        """Return a back end's record with `test_beyond` added to the least test loss."""
        if "least" not in record:
            return record
        return record | {"least": record["least"] + np.outer(self.controls["test_beyond"], [1, 0])}


def is_shared(array: Array) -> bool:
    """Return whether all runs' rows of an array are one row in memory."""
    return len(array) > 0 and array.strides[0] == 0


def stream_words(generator: np.random.Generator, used: int) -> Array:
    """Return a PCG64 generator's state and increment after `used` draws, as 32-bit words."""
    bits = generator.bit_generator.advance(used).state["state"]  # type: ignore[attr-defined]
    return np.frombuffer((bits["state"] | bits["inc"] << 128).to_bytes(32, "little"), "<u4")


class Trainer(Protocol):
    """A batch in training. Stopping and resuming it changes no run's numbers."""

    path: str  # as `paths.path_of` names it

    @property
    def finished(self) -> bool:
        """Whether every run has reached its end."""

    @property
    def progress(self) -> float:
        """The share of the batch's training time that is done."""

    def advance(self) -> None:
        """Train for a short while, after which the caller may save or stop."""

    def save(self) -> dict[str, Array]:
        """Return everything that training changes, as a checkpoint."""

    def restore(self, saved: Mapping[str, Array]) -> None:
        """Resume from a checkpoint. One that another back end saved is ignored."""

    def record(self) -> dict[str, Array]:
        """Return the arrays of `Batch.recorded`, the final `state`, and `diverged`."""
