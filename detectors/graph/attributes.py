"""An edge attribute as a detector sees it: a category, a number, or both."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from detectors.compiled import Doubles, Keys
from detectors.graph.keys import node_keys


@dataclass(frozen=True, slots=True)
class Attribute:
    """One attribute's values. Text that spells a number is that number, as it is in a CSV file.

    Attributes
    ----------
    values
        As they were given.
    number
        NaN where the value is no finite number.
    category
        A key for the exact value, or 0 where it is missing. A port is a number and a category.

    Examples
    --------
    >>> port = Attribute.of(pa.array(["22", "22.0", "ssh", None]))
    >>> port.number, len(set(port.category))
    (array([22., 22., nan, nan]), 3)
    """

    values: pa.Array
    number: Doubles
    category: Keys

    @classmethod
    def of(cls, values: pa.Array) -> Self:
        """Read a column of any scalar type."""
        if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
            numbers, category = values, np.zeros(len(values), np.uint64)
        else:
            text = values.cast(pa.large_string())
            numbers = pl.Series(text).cast(pl.Float64, strict=False).rechunk().to_arrow()
            present = pc.fill_null(pc.not_equal(text, ""), False).to_numpy(zero_copy_only=False)
            category = node_keys(pc.fill_null(text, "")) * present
        number = numbers.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False) + 0.0
        finite = np.isfinite(number)
        category = np.where(finite, ~number.view(np.uint64), category)
        return cls(values, np.where(finite, number, np.nan), category)

    def __getitem__(self, rows: slice) -> Self:
        return type(self)(self.values[rows], self.number[rows], self.category[rows])
