"""The `network`, `train` and `record` sections of a sweep, and the damage of a phase."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from semdyn.arrays import Array
from semdyn.engine.dynamics.activations import ACTIVATIONS
from semdyn.engine.dynamics.network import Parameter, select
from semdyn.engine.dynamics.objectives import OBJECTIVES
from semdyn.engine.dynamics.optimizers import MOMENTUM, OPTIMIZERS, Optimizer
from semdyn.engine.dynamics.own import Facts, OwnObjective, OwnOptimizer
from semdyn.engine.dynamics.schedules import SCHEDULES, Schedule
from semdyn.engine.networks.spec import ModuleSpec
from semdyn.keys import declared, given, key
from semdyn.usercode import BoundFunction

if TYPE_CHECKING:
    ActivationName = str
    ObjectiveName = str
    OptimizerName = str
    ScheduleName = str
else:  # whatever the registries hold
    ActivationName = Literal[*(name for name, each in ACTIVATIONS.items() if not each.coupled)]
    ObjectiveName, OptimizerName = Literal[*OBJECTIVES], Literal[*OPTIMIZERS]
    ScheduleName = Literal[*SCHEDULES]

# Raise an entry when that algorithm's results change. Stored runs are then trained again.
ALGORITHM_VERSIONS = {"flow": 1, "gd": 1, "sgd": 1}


@dataclass(frozen=True, kw_only=True)
class NetworkKeys:
    """The network and its starting weights."""

    module: Literal["dense"] | str = key(
        "dense",
        "The network: `dense`, `tied`, `attention`, `gated`, `recurrent`, or a `torch.nn.Module` "
        "as `file.py:Name`. The parameters of a module's constructor are keys of this section.",
    )
    depth: int = key(2, "Number of weight matrices; 1 is a shallow network.", ge=1, le=32)
    hidden: int | Literal["auto"] | dict[int, int] = key(
        "auto",
        "Units in every hidden layer, or in each as `{1: 8, 2: 15}`. `auto` is the table's rank if "
        "that is at most 64, and at least twice `modes`.",
        ge=1,
    )
    activation: ActivationName = key("linear", "Activation of the hidden units.")
    output_activation: Literal["linear", "sigmoid", "softmax"] = key(
        "linear", "Activation of the output units. `softmax` is over the features."
    )
    bias: bool = key(False, "Give every layer biases, which start at zero.")
    init: Literal["gaussian", "decoupled", "balanced"] | str = key(
        "gaussian",
        "Independent normal weights; weights aligned with the table's modes; random directions "
        "with W₁W₁ᵀ − W₂ᵀW₂ = `imbalance`·I exactly; or your own: `start.npz`, "
        "`start.pt`, `file.py:name`.",
    )
    eps0: float = key(1e-6, "Starting strength ε₀ of a mode.", gt=0, le=1e6)
    init_std: float | None = key(
        None, "Standard deviation σ of the starting weights, in place of `eps0`.", gt=0, le=1e3
    )
    imbalance: float = key(
        0.0,
        "At depth 2, by how much a mode's squared norm in the first layer exceeds that in the "
        "second at the start. A Gaussian start has this on average.",
    )

    @property
    def dense(self) -> bool:
        """Whether it is the dense stack. For a module, the keys of that are at their defaults."""
        return self.module == "dense"

    @property
    def widths(self) -> tuple[int, ...]:
        """The units of each dense hidden layer, once `hidden` is resolved."""
        if not self.dense:
            return ()
        if isinstance(self.hidden, dict):
            return tuple(units for _, units in sorted(self.hidden.items()))
        return (int(self.hidden),) * (self.depth - 1) if self.depth > 1 else ()

    @property
    def units(self) -> int:
        """The units of the narrowest hidden layer."""
        return min(self.hidden.values()) if isinstance(self.hidden, dict) else int(self.hidden)

    @property
    def activations(self) -> tuple[str, ...]:
        """Each layer's activation, first layer first."""
        return (*[self.activation] * (self.depth - 1), self.output_activation)

    def capacity(self, rank: int) -> int:
        """Return how many of a table's modes a linear network of this width can hold."""
        return rank if self.depth == 1 or not self.dense else min(rank, self.units)

    @property
    def linear(self) -> bool:
        """Whether the network is a plain product of matrices."""
        return (
            self.dense and self.activation == self.output_activation == "linear" and not self.bias
        )

    @property
    def start(self) -> float:
        """The starting strength ε₀, from `eps0` or `init_std`."""
        return self.eps0 if self.init_std is None else (self.init_std / self._gain) ** self.depth

    @property
    def std(self) -> float:
        """The starting weights' standard deviation σ, from `init_std` or `eps0`."""
        if self.init_std is not None:
            return self.init_std
        return float(self._gain * self.eps0 ** (1 / self.depth))

    @property
    def _gain(self) -> float:
        return 1.0 if self.depth == 1 else math.sqrt(2 / self.units)

    @property
    def tilt(self) -> float:
        """The factor on the first layer, and divisor of the second, that gives `imbalance`."""
        if not self.imbalance:
            return 1.0
        squared_norm = self.start if self.init == "decoupled" else self.units * self.std**2
        return float(np.exp(np.arcsinh(self.imbalance / (2 * squared_norm)) / 2))

    def start_curvature(self, n_inputs: int, n_features: int) -> float:
        """Estimate the largest curvature of the loss that is due to the starting weights."""
        if self.depth == 1:
            return 0.0
        if self.init == "decoupled":
            first = last = self.start ** (2 / self.depth)
        else:
            root, std = max(self.widths) ** 0.5, self.std
            first, last = (std * (root + n_inputs**0.5)) ** 2, (std * (root + n_features**0.5)) ** 2
        if self.depth == 2:
            squared_tilt = self.tilt**2
            return float(first * squared_tilt + last / squared_tilt)
        return float(self.depth * max(first, last) ** (self.depth - 1))


@dataclass(frozen=True, kw_only=True)
class TrainKeys:
    """How the network is trained."""

    algorithm: Literal["flow", "gd", "sgd"] = key(
        "flow",
        "Gradient flow with adaptive steps, full-batch descent, or descent on shuffled items.",
    )
    objective: ObjectiveName | str = key(
        "squared",
        "The loss, summed over items and features. `cross_entropy` needs sigmoid or softmax "
        "outputs. `file.py:name` is your own function of `outputs` and `targets`.",
    )
    optimizer: OptimizerName | str = key(
        "plain",
        "The step of `gd` and `sgd`: as `torch.optim.SGD` takes it, or `torch.optim.Adam`, or "
        "along your own function of a parameter's `gradient`, as `file.py:name`.",
    )
    momentum: float = key(0.0, "Momentum of the `plain` optimiser.", ge=0, lt=1)
    beta1: float = key(0.9, "How much of Adam's mean gradient a step keeps.", ge=0, lt=1)
    beta2: float = key(0.999, "How much of Adam's mean squared gradient a step keeps.", ge=0, lt=1)
    adam_eps: float = key(1e-8, "What Adam adds to the size that it divides by.", ge=1e-30)
    frozen: tuple[int | str, ...] = key(
        (),
        "What does not learn: layers counted from 1, or parameters and submodules by name.",
        ge=1,
    )
    learning_rate: float | Literal["auto"] = key(
        "auto", "Step λ of `gd` and `sgd`. `auto` keeps λ·s₁·ln(s₁/ε₀) at about 0.1.", gt=0
    )
    relative_rate: float | None = key(
        None, "λ·s₁, with s₁ the expected top singular value, in place of `learning_rate`.", gt=0
    )
    schedule: ScheduleName | str = key(
        "constant",
        "A factor on the rate in each epoch of a phase. `linear` and `cosine` fall from 1 to 0, "
        "and `file.py:name` is your own function of `progress`.",
    )
    warmup: int = key(0, "Epochs over which the rate first rises, in equal steps.", ge=0)
    rate_factor: dict[str, float] | None = key(
        None,
        "Factors on the rate, by layer or by the name of a parameter or submodule, as `{1: 0.1}`.",
        ge=0,
        le=1e6,
    )
    allow_unstable: bool = key(
        False,
        "Accept a step that is too large to converge, and a loss that rises. A run is then "
        "`diverged` only if it overflows, or ends far above where it began.",
    )
    t_max: float | Literal["auto"] = key(
        "auto",
        "Training time: the sum of the epochs' rates. `auto` covers the modes that are recorded "
        "or that a measure reads.",
        units="tau",
        ge=0,
    )
    epochs: int | None = key(None, "Epochs of `gd` and `sgd`, in place of `t_max`.", ge=0)
    rtol: float = key(
        1e-8,
        "Error of `flow` over and within a step, relative to each mode's size. Left out, it "
        "follows a small `cutoff` down, and is 1e-6 in `float32`.",
        ge=1e-13,
    )
    batch_size: int = key(1, "Items per step of `sgd`; 1 is online descent.", ge=1)
    weight_decay: float = key(0.0, "γ in a penalty ½γ‖W‖² on all weights and biases.", ge=0)
    dtype: Literal["float64", "float32"] = key("float64", "Precision of the weights in training.")

    @property
    def log_beta1(self) -> float:
        """ln β₁, from which Adam takes the powers of β₁."""
        return math.log(max(self.beta1, 1e-300))

    @property
    def log_beta2(self) -> float:
        """ln β₂, from which Adam takes the powers of β₂."""
        return math.log(max(self.beta2, 1e-300))


@dataclass(frozen=True, kw_only=True)
class DamageKeys:
    """What a phase does to the network before it trains."""

    lesion_units: float = key(0.0, "Share of a hidden layer's units to remove.", ge=0, le=1)
    lesion_weights: float = key(0.0, "Share of a layer's weights to remove.", ge=0, le=1)
    weight_noise: float = key(
        0.0, "σ of the normal noise added to a layer's weights.", ge=0, le=1e3
    )
    lesion_layer: int | str = key(
        1, "What is damaged: a layer counted from 1, or a parameter or submodule by name.", ge=1
    )

    @property
    def removes(self) -> bool:
        """Whether any units or weights are removed."""
        return bool(self.lesion_units or self.lesion_weights)

    def __bool__(self) -> bool:
        return self.removes or bool(self.weight_noise)


@dataclass(frozen=True, kw_only=True)
class RecordKeys:
    """What is recorded while training."""

    modes: int | Literal["auto"] = key(
        "auto", "Number of leading modes to record. `auto` is the rank, up to 8.", ge=1
    )
    snapshots: int = key(100, "Number of snapshots, from 0 to `t_max`.", ge=2, le=100_000)
    spacing: Literal["linear", "log"] = key(
        "linear", "Spacing of the snapshots. `log` goes from `t_first`, after the one at 0."
    )
    t_first: float | None = key(
        None,
        "Time of the first snapshot after 0, with `spacing: log`. Left out, it comes after a "
        "thousandth of training.",
        units="tau",
        gt=0,
    )
    cutoff: float = key(
        0.01, "f: a mode's transition runs from strength f·s to (1 − f)·s.", ge=1e-9, lt=0.5
    )
    keep: Literal["auto", "none", "final", "snapshots"] = key(
        "auto",
        "The weights that are stored for later phases and measures. `auto` keeps the final ones of "
        "each phase, and of any run whose training costs much more than storing them.",
    )


_DEFAULTS = NetworkKeys(), TrainKeys(), RecordKeys(), DamageKeys()
_SECTION_OF = {name: n for n, section in enumerate(_DEFAULTS) for name in declared(section)}


def _replaced(
    old: Sequence[Any], keys: Mapping[str, Any]
) -> tuple[NetworkKeys, TrainKeys, RecordKeys, DamageKeys]:
    """Return the four sections with other values for some keys.

    Planning calls this many times per point, and `dataclasses.replace` takes five times as long.
    """
    new = list(old)
    for name, value in keys.items():
        n = _SECTION_OF[name]
        if new[n] is old[n]:  # copy a section the first time that one of its keys changes
            new[n] = object.__new__(type(old[n]))
            vars(new[n]).update(vars(old[n]))
        vars(new[n])[name] = value
    return tuple(new)


@dataclass(frozen=True)
class Settings:
    """All the keys of one point except its data, with every `auto` that applies resolved."""

    network: NetworkKeys
    train: TrainKeys
    record: RecordKeys
    damage: DamageKeys
    # Both are by the key that names a module or a function of the user's, such as `objective`.
    code: Mapping[str, BoundFunction] = field(default_factory=dict, hash=False)
    facts: Mapping[str, Any] = field(default_factory=dict, hash=False)  # what its probe has found

    @classmethod
    def of(
        cls,
        keys: Mapping[str, Any],
        code: Mapping[str, BoundFunction] | None = None,
        facts: Mapping[str, Any] | None = None,
    ) -> Self:
        """Build settings from a flat mapping of keys. Keys of other sections are ignored."""
        ours = {name: keys[name] for name in keys if name in _SECTION_OF}
        return cls(*_replaced(_DEFAULTS, ours), code or {}, facts or {})

    def having(self, **keys: Any) -> Self:
        """Return a copy with other values for some keys."""
        sections = self.network, self.train, self.record, self.damage
        return type(self)(*_replaced(sections, keys), self.code, self.facts)

    @cached_property
    def module(self) -> ModuleSpec | None:
        """The torch module with what its probe has found, or None for a dense network."""
        if self.network.dense:
            return None
        return ModuleSpec.from_json(self.code["module"], self.facts["module"])

    @property
    def own_objective(self) -> OwnObjective | None:
        """The user's objective with what its probe has found, if there is one."""
        if "objective" not in self.code:
            return None
        return OwnObjective(self.code["objective"], Facts.from_json(self.facts["objective"]))

    @property
    def rule(self) -> Optimizer | OwnOptimizer:
        """The optimiser, with its momentum if it has any."""
        if "optimizer" in self.code:
            return OwnOptimizer(self.code["optimizer"], Facts.from_json(self.facts["optimizer"]))
        return MOMENTUM if self.train.momentum else OPTIMIZERS[self.train.optimizer]

    @property
    def schedule(self) -> Schedule | None:
        """The schedule of the rate, or None if all epochs have the same."""
        train = self.train
        if train.algorithm == "flow" or (train.schedule == "constant" and not train.warmup):
            return None
        return Schedule(self.code.get("schedule", train.schedule), train.warmup)

    def rate_factors(self, parameters: Sequence[Parameter]) -> dict[int, float]:
        """Return the factor on the rate, by index, of each parameter that `rate_factor` names."""
        factors: dict[int, float] = {}
        for name, factor in (self.train.rate_factor or {}).items():
            for index in select(parameters, name):
                factors[index] = factors.get(index, 1.0) * factor
        return factors

    @cached_property
    def changes(self) -> tuple[dict[str, Any], ...]:
        """The keys that differ from their defaults: of the network, its training and its damage."""
        return given(self.network), given(self.train), given(self.damage)

    @cached_property
    def changed(self) -> frozenset[str]:
        """The names of all `changes`."""
        return frozenset().union(*self.changes)

    @property
    def modes(self) -> int:
        """The number of recorded modes."""
        return int(self.record.modes)

    @property
    def tick(self) -> float:
        """The time per unit of the clock. Descent counts epochs, so there it is the rate.

        A `schedule` changes that, which `time_at` and `duration` allow for.
        """
        return 1.0 if self.train.algorithm == "flow" else float(self.train.learning_rate)

    @property
    def end(self) -> float:
        """The clock's reading when training ends."""
        if self.train.epochs is not None:
            return float(self.train.epochs)
        end = float(self.train.t_max) / self.tick
        if self.train.algorithm == "flow" or end == 0:
            return end
        if "schedule" in self.facts:
            return float(self.facts["schedule"]["epochs"])
        return float(self.schedule.epochs_for(end) if self.schedule else max(1, round(end)))

    @property
    def duration(self) -> float:
        """The time at which training ends."""
        if "schedule" in self.facts:
            return float(self.facts["schedule"]["duration"])
        return float(self.time_at(np.array(self.end))) if self.schedule else self.end * self.tick

    def time_at(self, clock: Array) -> Array:
        """Convert readings of the clock to times. For descent, time is the sum of the rates."""
        if self.schedule:
            clock = self.schedule.elapsed(int(self.end), clock)
        return clock * self.tick

    def clock_at(self, time: Array) -> Array:
        """Undo `time_at`."""
        if self.schedule:
            return self.schedule.clock_at(int(self.end), time / self.tick)
        return time / self.tick

    @cached_property
    def error(self) -> float:
        """The relative error that training may leave in the weights: the flow's, or rounding."""
        integrates = self.train.algorithm == "flow" and self.end
        return self.train.rtol if integrates else float(np.finfo(self.train.dtype).eps)

    def snapshot_clocks(self) -> Array:
        """Return the clock's reading at each snapshot."""
        count = self.record.snapshots
        if self.record.spacing == "linear" or not self.end:
            clock = np.linspace(0, self.end, count)
        else:
            clock = np.append(0, np.geomspace(self.end, self._first_clock, count - 1)[::-1])
        return clock if self.train.algorithm == "flow" else np.rint(clock)

    @property
    def _first_clock(self) -> float:
        """The clock's reading at the first snapshot after 0, with `spacing: log`."""
        if self.record.t_first is None:
            return self.end / 1000
        clock = float(self.clock_at(np.array(self.record.t_first)))
        return clock if self.train.algorithm == "flow" else max(clock, 1.0)
