"""What planning learns from a user's own starting weights, by looking at those of seed 0."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

import numpy as np

from semdyn.data import Model
from semdyn.engine.training.own_start import OwnStart
from semdyn.engine.training.phase import layout_of
from semdyn.engine.training.settings import NetworkKeys, Settings
from semdyn.engine.training.task import Task
from semdyn.errors import InputError, last_line
from semdyn.keys import rounded
from semdyn.sweep import guards
from semdyn.sweep.auto import Expectation, with_sizes
from semdyn.sweep.conditions import Keys
from semdyn.sweep.registry import Registry
from semdyn.sweep.schema import HOMES


@dataclass
class OwnStarts:
    """The own starts of one sweep. Each is read and tried once for a model and a network."""

    _known: dict[Hashable, tuple[OwnStart, NetworkKeys]] = field(default_factory=dict)

    def fit(
        self, asked: Settings, keys: Keys, model: Model, expect: Expectation, registry: Registry
    ) -> tuple[OwnStart, Settings]:
        """The start that `init` names, and the settings with the depth, widths and σ that it has.

        `depth` and `hidden` are taken from it only where `keys` leave them out.
        """
        names = registry.own_keys(asked.network.init, "init").keys() - HOMES.keys()
        own = {name: keys[name] for name in sorted(names) if name in keys}
        label = repr((own, asked.network, asked.record.modes, "depth" in keys)), expect
        if label not in self._known:
            try:
                start = OwnStart.read(asked.network.init, own, registry.folder)
                self._known[label] = start, _network(start, asked, "depth" in keys, model, expect)
            except InputError as error:
                raise InputError(error.message, key=error.key or "init") from None
            except (Exception, SystemExit) as error:
                mend = f"{asked.network.init} failed for seed 0: {last_line(error)}. Mend it."
                raise InputError(mend, key="init") from None
        start, network = self._known[label]
        return start, replace(asked, network=network)


def _network(
    start: OwnStart, asked: Settings, has_depth: bool, model: Model, expect: Expectation
) -> NetworkKeys:
    def sized(network: NetworkKeys) -> Settings:
        return with_sizes(guards.with_widths(replace(asked, network=network)), expect)

    model.check_room()
    network, task = replace(asked.network, init=OwnStart.name), Task(model.table(expect.seed))
    shapes = layout_of(expect.task, sized(network)).table_shapes[: network.depth]
    arrays = start.given(shapes, task.table, 0)
    if not has_depth:
        network = replace(network, depth=max(1, sum(name.startswith("w") for name in arrays)))
    rows = [np.shape(arrays.get(f"w{layer}", ()))[:1] for layer in range(1, network.depth)]
    if network.hidden == "auto" and rows and all(map(any, rows)):
        network = replace(network, hidden={n: units for n, (units,) in enumerate(rows, 1)})
    settings = sized(network)
    layers = start.weights(settings.network, layout_of(expect.task, settings), task, 0)
    # `auto` and the guards reckon with a Gaussian start of the same size.
    sizes = [np.sqrt(np.mean(layer**2)) or 1e-3 for layer in layers[: network.depth]]
    return replace(settings.network, init_std=rounded(float(np.exp(np.mean(np.log(sizes))))))
