"""Ready-made vectors, which records hold as lists of numbers."""

import numpy as np
import polars as pl

from detectors.compiled import Floats


def parsed(text: pl.Series, width: int) -> pl.Series:
    """Each list as its numbers, or null if it is not so many finite ones.

    Examples
    --------
    >>> parsed(pl.Series(["[1, 2]", "3 4", "1,x", "5"]), 2).to_list()
    [[1.0, 2.0], [3.0, 4.0], None, None]
    """
    words = text.cast(pl.String).str.extract_all(r"[^\s,;\[\](){}]+")
    numbers = words.cast(pl.List(pl.Float32), strict=False)
    finite = numbers.list.eval(pl.element().is_finite()).list.sum()
    is_whole = (numbers.list.len() == width) & (finite == width)
    return pl.select(pl.when(is_whole).then(numbers)).to_series()


def matrix(lists: pl.Series) -> Floats | None:
    """Such lists as rows, which are NaN for a missing one. With none at all, there is no width."""
    if not lists.count():
        return None
    given = lists.drop_nulls().explode().to_numpy().reshape(lists.count(), -1)
    rows = np.full((len(lists), given.shape[1]), np.nan, np.float32)
    rows[lists.is_not_null().to_numpy()] = given
    return rows
