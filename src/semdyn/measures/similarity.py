"""The similarity of items in the trained network's hidden layer and in its predictions."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from semdyn.arrays import Array
from semdyn.data import Model, Table
from semdyn.engine.training.settings import Settings
from semdyn.keys import key
from semdyn.measures.measure import LayerMeasure, Variable, axis_names, with_theory
from semdyn.measures.net import Net
from semdyn.measures.run import Run
from semdyn.measures.twins import Twin, final_networks
from semdyn.seeding import Stream, generator

if TYPE_CHECKING:
    import xarray as xr

_MATRIX = ("item", "other_item")
_KINDS = {"hidden": "hidden activities", "behavioural": "predictions"}
# Fingerprints of one table differ by rounding between machines, and those of two by about 1.
SAME_TABLE = 1e-9
# Similarities that vary by less than this share of their size have no pattern to correlate.
FLAT = 1e-9


@dataclass(frozen=True, kw_only=True)
class SimilarityStructure(LayerMeasure):
    """HᵀH and YᵀY at the end. A network without a hidden layer has only the second."""

    name = "similarity_structure"
    version = 2
    whole_table = True
    occasional = {
        f"{kind}_similarity_{name}": Variable((), f"{kind} similarity: {meaning}")
        for kind in _KINDS
        for name, meaning in (
            ("agreement", "mean correlation between seeds"),
            ("spread", "relative standard deviation over seeds"),
        )
    }
    variables = {
        **{
            f"{kind}_similarity{suffix}": Variable(
                _MATRIX, f"inner product of {what}{note}", bulky=suffix == "_theory"
            )
            for kind, what in _KINDS.items()
            for suffix, note in (("", ""), ("_theory", ", theory"))
        },
        **with_theory("squared_relation_error", (), "relative error of YᵀY = (HᵀH)²"),
        **with_theory("hidden_similarity_error", (), "relative error of HᵀH = VAVᵀ"),
        "other_item_position": Variable(("other_item",), "position of the column's item"),
        "table_fingerprint": Variable((), "a number that tells the runs' tables apart"),
    }

    max_entries: int = key(
        16_384,
        "Size limit of a stored matrix. Beyond it, only evenly spaced columns are kept.",
        ge=1,
    )

    def applies(self, model: Model, settings: Settings) -> bool:
        return self.layer == 1 or super().applies(model, settings)

    def misfit(self, settings: Settings) -> str | None:
        return None if self.layer == 1 else super().misfit(settings)

    def sizes(self, model: Model, settings: Settings) -> dict[str, int]:
        return {"other_item": len(self._columns(model))}

    def labels(self, run: Run) -> dict[str, tuple[str, ...]]:
        items = axis_names(run.table, "item")
        return {"other_item": tuple(items[column] for column in self._columns(run.model))}

    def _columns(self, model: Model) -> Array:
        """Return the indices of the evenly spaced columns that are stored."""
        count = model.shape[0]
        kept = min(count, max(self.max_entries // count, 1))
        return np.arange(kept) * count // kept

    @np.errstate(divide="ignore", invalid="ignore")
    def measure(self, run: Run) -> dict[str, Array]:
        columns, twin = self._columns(run.model), Twin.of(run)
        values = {"other_item_position": columns + 1, "table_fingerprint": _fingerprint(run.table)}
        has_layer = super().applies(run.model, run.settings) and not super().misfit(run.settings)
        for suffix, net in final_networks(run, twin).items():
            _, s, v = net.svd
            behaviour = (v * s).T  # has the predictions' inner products, in fewer rows
            values[f"behavioural_similarity{suffix}"] = behaviour.T @ behaviour[:, columns]
            if not has_layer:
                continue
            hidden = net.activity(self.layer)
            values[f"hidden_similarity{suffix}"] = hidden.T @ hidden[:, columns]
            if suffix == "_theory" and not (twin and twin.learned.any()):
                continue  # relative errors are still those of the random start
            _, s, vt = np.linalg.svd(hidden, full_matrices=False)
            values[f"squared_relation_error{suffix}"] = _distance(vt * s[:, None] ** 2, behaviour)
            # A module has no depth, and the modes of some entries are not the table's.
            if run.settings.network.dense and not run.problem.task.shape.masked:
                balanced = self._balanced(run, net)
                values[f"hidden_similarity_error{suffix}"] = _distance(hidden, balanced)
        return values

    def _balanced(self, run: Run, net: Net) -> Array:
        """Return the hidden activity of a decoupled, balanced network with `net`'s strengths."""
        modes, power = run.modes, int(self.layer) / run.settings.network.depth
        block, vectors = net.project(modes.u, run.problem.task.probe), run.on_items(modes.v).T
        activity = np.abs(np.diagonal(block))[:, None] ** power * vectors
        for low, high in modes.ties:
            _, s, rotation = np.linalg.svd(block[low:high, low:high])
            activity[low:high] = s[:, None] ** power * (rotation @ vectors[low:high])
        return np.asarray(activity)

    @classmethod
    def across_seeds(cls, summary: "xr.Dataset") -> dict[str, "xr.DataArray"]:
        import xarray as xr

        found = {}
        for kind in _KINDS:
            agreement, spread = xr.apply_ufunc(
                _compare,
                summary[f"{kind}_similarity"],
                summary["other_item_position"],
                summary["table_fingerprint"],
                input_core_dims=[["seed", *_MATRIX], ["seed", "other_item"], ["seed"]],
                output_core_dims=[[], []],
                vectorize=True,
                keep_attrs=False,
            )
            for statistic, array in (("agreement", agreement), ("spread", spread)):
                name = f"{kind}_similarity_{statistic}"
                variable = cls.occasional[name]
                attrs = {"long_name": variable.long_name, "units": variable.units}
                found[name] = array.reset_coords(drop=True).assign_attrs(attrs)
        return found


def _distance(rows: Array, reference: Array) -> Array:
    """Return ‖AᵀA − BᵀB‖/‖BᵀB‖ for (…, item) matrices A and B, without forming items × items."""
    both = np.asarray(np.linalg.qr(np.vstack([rows, reference]).T, mode="r"))
    a, b = np.split(both / np.abs(both).max(), [len(rows)], axis=1)
    return np.asarray(np.linalg.norm(a @ a.T - b @ b.T) / np.linalg.norm(b @ b.T))


def _fingerprint(table: Table) -> Array:
    """Return a fixed random projection of the table and of all that is trained with it."""
    rng, total = generator(0, Stream.ORDER), np.zeros(())
    frequencies = None if table.frequencies is None else table.frequencies[:, None]
    for part in (table.values, table.inputs, table.context, table.observed, frequencies):
        if part is not None and part.any():
            left, right = (rng.standard_normal(size) for size in part.shape)
            total += left @ part @ right / np.linalg.norm(part)
    return total


@np.errstate(divide="ignore", invalid="ignore")
def _compare(matrices: Array, positions: Array, fingerprints: Array) -> tuple[float, float]:
    """Return the agreement and the spread of one point's (seed, item, other_item) matrices.

    The matrices are padded with NaN. Both results are NaN unless two or more seeds have finished,
    all on the same table.
    """
    done = ~np.isnan(matrices[:, 0, 0])
    count = int(done.sum())
    if count < 2 or np.ptp(fingerprints[done]) > SAME_TABLE:
        return np.nan, np.nan
    matrices = matrices[done]
    filled = ~np.isnan(matrices[0])
    entries = matrices[:, filled]
    spread = np.sqrt(entries.var(axis=0, ddof=1).sum()) / np.linalg.norm(entries.mean(axis=0))

    # An item is like itself in any network, so the diagonal would make every seed agree.
    diagonal = np.arange(1, len(filled) + 1)[:, None] == positions[done][0]
    patterns = matrices[:, filled & ~diagonal]
    patterns = patterns - patterns.sum(axis=1, keepdims=True) / patterns.shape[1]
    sizes = np.linalg.norm(patterns, axis=1)
    if np.any(sizes <= FLAT * np.linalg.norm(entries, axis=1)):
        return np.nan, float(spread)
    total = np.sum(patterns / sizes[:, None], axis=0)
    return float((total @ total - count) / (count * (count - 1))), float(spread)
