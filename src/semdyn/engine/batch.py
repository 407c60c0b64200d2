"""What a back end is given, and what it offers in return."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from semdyn.arrays import Array
from semdyn.engine.dynamics.descent import BITS, Showings
from semdyn.engine.dynamics.layout import Layout


@dataclass(frozen=True, eq=False)
class Batch:
    """Runs of one layout, as plain arrays with a row for each: (run,) or (run, row, column).

    The clock counts epochs for descent, and time for the flow. `controls` has:

    - `end`, and `schedule` (1, snapshot): the clock at the end, and at each snapshot;
    - `levels` (mode, 3): the strengths whose crossings are wanted, or NaN;
    - `ties` (1, watched), if modes tie: the size of each tied block, at its first mode;
    - if the layout is `resampled`, the `frequency` and `credit` (1, item) of `Showings`, and
      `mean_shown`, the items of an average epoch;
    - `test_beyond`, if runs are tested: the constant that `Network.test_loss` leaves out;
    - for descent `energy`, which is ½‖O‖²; for the flow `rtol` and `first_step`.
    """

    layout: Layout
    state: Array  # (run, state size)
    constants: Mapping[str, Array]  # what the weights are computed with, in their precision
    controls: Mapping[str, Array]  # which back ends hold in float64
    watched: int  # the recorded modes, and all that tie with them
    keep_states: bool  # whether the weights are recorded at every snapshot
    streams: Array  # each run's `stream_words` for the order of its items; (run, 0) without `sgd`

    @property
    def most_shown(self) -> int:
        """The most items that an epoch of any of its runs can have."""
        if not self.layout.resampled:
            return self.layout.n_items
        return int(self.epoch_lengths.max(initial=1))

    @property
    def epoch_lengths(self) -> Array:
        """The most items in an epoch of each run, if the layout is `resampled`."""
        return np.asarray(np.ceil(self.controls["frequency"] / 2**BITS).sum(axis=(1, 2)))

    def orders(self, row: int, done: int, epochs: int) -> Array:
        """A run's (epoch, place) orders after `done` epochs. Each sorts the next random numbers.

        Where an epoch has fewer items than `most_shown`, the places after them hold −1.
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
        showings = Showings(*(self.controls[name][row, 0] for name in Showings._fields))
        rng = np.random.Generator(bits.advance(showings.total(done)))
        orders = np.full((epochs, self.most_shown), -1)
        for epoch, order in enumerate(orders, done):
            items = showings.items(epoch)
            order[: len(items)] = items[np.argsort(rng.random(len(items)))]
        return orders

    def part(self, rows: Array) -> Self:
        """The batch of some of its runs."""
        return replace(
            self,
            state=self.state[rows],
            constants={name: array[rows] for name, array in self.constants.items()},
            controls={name: array[rows] for name, array in self.controls.items()},
            streams=self.streams[rows],
        )

    def with_snapshots(self, clocks: Array) -> Self:
        """Return the batch with snapshots at other clock readings, (run, snapshot).

        Each run then ends at its last snapshot.
        """
        controls = {**self.controls, "schedule": clocks[:, None], "end": clocks[:, -1]}
        layout = replace(self.layout, snapshots=clocks.shape[1])
        return replace(self, layout=layout, controls=controls)

    @property
    def recorded(self) -> dict[str, tuple[int, ...]]:
        """The shapes of what is recorded of a run. All of it starts as NaN."""
        snapshots, modes = self.layout.snapshots, self.layout.modes
        shapes = {"strength": (snapshots, modes), "loss": (snapshots,), "crossing": (modes, 3)}
        if "test_beyond" in self.controls:
            shapes["least"] = (2,)  # the least test loss, and the clock at it
        return shapes | ({"states": (snapshots, self.layout.size)} if self.keep_states else {})

    def completed(self, record: dict[str, Array]) -> dict[str, Array]:
        """A back end's record, with `test_beyond` added to the least test loss."""
        if "least" not in record:
            return record
        return record | {"least": record["least"] + np.outer(self.controls["test_beyond"], [1, 0])}


def stream_words(generator: np.random.Generator, used: int) -> Array:
    """A PCG64 generator after `used` numbers: its state and its increment, in 32-bit words."""
    bits = generator.bit_generator.advance(used).state["state"]  # type: ignore[attr-defined]
    return np.frombuffer((bits["state"] | bits["inc"] << 128).to_bytes(32, "little"), "<u4")


class Trainer(Protocol):
    """A batch in training. No run's numbers depend on where it is stopped and taken up again."""

    path: str  # as `backends.path_of` names it

    @property
    def finished(self) -> bool:
        """Whether every run has reached its end."""

    @property
    def progress(self) -> float:
        """The share of the batch's training time that lies behind it."""

    def advance(self) -> None:
        """Train a little."""

    def save(self) -> dict[str, Array]:
        """All that changes in training."""

    def restore(self, saved: Mapping[str, Array]) -> None:
        """Take up what `save` gave. What another back end saved is passed over."""

    def record(self) -> dict[str, Array]:
        """Each of `Batch.recorded`, the last `state`, and `diverged`."""
