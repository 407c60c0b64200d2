"""The model `table`, which reads the user's own table from a file."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from semdyn.data.model import Model
from semdyn.data.preprocessing import fill_blanks
from semdyn.data.reading.options import Options
from semdyn.data.table import Table
from semdyn.errors import InputError, keyed
from semdyn.keys import key

# This entry of the attachment says that its values are similarities. They are factorised only in
# `draw`, because a factorisation's last bits differ between machines and must not enter the id.
_SIMILARITIES = "holds_similarities"
# This entry says that blanks are still to be filled with their features' means, which has to wait
# until the table has been split. Its value is `binarize_above`, which comes after that, or NaN.
_FILLED_LATER = "filled_later"


@dataclass(frozen=True, kw_only=True)
class FromFile(Options, Model):
    """A table from text, a workbook, word vectors, or a Parquet, MATLAB, NumPy or netCDF file."""

    name = "table"
    sampled = False

    path: str | None = key(None, "The file that holds the table, relative to the sweep file.")

    def settle(self, folder: Path) -> Self:
        """Read the file. The id then depends on its table, and not on its name or its format."""
        if not self.path and self.attachment:
            return super().settle(folder)
        if not self.path:
            raise InputError("the model `table` needs the path of a file.", key="path")
        from semdyn.data.reading.readers import read_exact

        split = self.holdout or self.test_items
        table = read_exact(self.path, self, folder, fill=not split, fill_inputs=not self.test_items)
        attachment = table.to_arrays()
        if self.missing == "mean" and table.observed is not None:
            attachment[_FILLED_LATER] = np.array(self.binarize_above, float)
        if self.input_correlation and "inputs" in attachment:
            message = keyed("must be 0 for a file with `input_columns`.")
            raise InputError(message, key="input_correlation")
        if self.autoassociate and self.input_columns:
            message = keyed("it and `input_columns` both set the inputs. Keep one.")
            raise InputError(message, key="autoassociate")
        if self.content == "similarity":
            attachment[_SIMILARITIES] = np.array(True)
        return replace(self, path=None, attachment=attachment, **vars(Options())).settle(folder)

    def _split(self, drawn: Table, seed: int) -> Table:
        table = super()._split(drawn, seed)
        if _FILLED_LATER not in self.attachment:
            return table
        table = fill_blanks(table, ~self.attachment["observed"])
        threshold = self.attachment[_FILLED_LATER]
        if np.isnan(threshold):
            return table
        values, test = (np.heaviside(x - threshold, 0) for x in (table.values, table.test_values))
        return replace(table, values=values, test_values=test)

    @property
    def shape(self) -> tuple[int, int]:
        n_items, n_features = self.attachment["values"].shape
        return n_items, n_features

    @cached_property
    def _template(self) -> Table:
        return Table.from_arrays(self.attachment)

    def draw(self, rng: np.random.Generator) -> Table:
        """Return the table that was read or, for similarities, features that reproduce them."""
        if _SIMILARITIES not in self.attachment:
            return self._template
        from semdyn.data.reading.similarity import features_of

        return features_of(self._template)
