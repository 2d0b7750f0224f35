"""A file's labels among a history's edges, each where it arrived."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Self

import numpy as np
import polars as pl

from detectors.pipeline import Pipeline
from stream.errors import SettingsError
from stream.labels.file import read_labels
from stream.labels.outcomes import why_unlearned
from stream.labels.records import for_pipeline, keyed
from stream.settings import Settings

Teach = Callable[[pl.DataFrame], int]
"""Takes keyed labels, and says how many were of known items."""

_FREE_PAUSES, _GAP_GROWTH, _MOST_GAP_EDGES = 100, 100, 50_000


def teacher(pipeline: Pipeline) -> Teach:
    """What teaches one pipeline."""
    return lambda labels: int(pipeline.teach(for_pipeline(labels)).sum())


class Schedule:
    """A label is taught just before the first edge that is later than it.

    Each pause costs milliseconds, so after a hundred they are kept ever more edges apart.

    Attributes
    ----------
    labels
        Keyed labels, with their ``time``, in order.
    outcomes
        What has become of them. Those not yet taught count as late.
    """

    def __init__(self, labels: pl.DataFrame, rejected: int = 0) -> None:
        self.labels, self._times, self._done = labels, labels["time"].to_numpy(), 0
        self.outcomes = Counter(rejected=rejected, late=len(labels))
        self._pauses = self._rest = 0  # and how many edges must pass before the next

    @classmethod
    def none(cls) -> Self:
        """One with no labels."""
        return cls(pl.DataFrame(schema={"time": pl.Float64}))

    @classmethod
    def of(cls, settings: Settings, *, timed: bool = True) -> Self:
        """That of ``--labels``, or else an empty one."""
        if not settings.labels:
            return cls.none()
        if why := why_unlearned(settings):
            raise SettingsError(f"--labels is of no use here, since {why}")
        records, rejected = read_labels(settings, timed=timed)
        return cls(keyed(records, settings).with_columns(records["time"]), rejected)

    @property
    def waiting(self) -> pl.DataFrame:
        """The labels that have not been taught."""
        return self.labels[self._done :]

    def among(self, tables: Iterable[pl.DataFrame], teach: Teach) -> Iterator[pl.DataFrame]:
        """Give the edges back in runs. Score each before asking for the next."""
        for edges in tables:
            if self._done == len(self._times) or edges.is_empty():
                yield edges
                continue
            times, start = np.maximum.accumulate(edges["time"].to_numpy()), 0
            while start < len(edges):
                if not self._rest:
                    self._pause(int(self._times.searchsorted(times[start])), teach)
                due = self._times[self._done] if self._done < len(self._times) else math.inf
                stop = min(
                    max(int(times.searchsorted(due, "right")), start + self._rest), len(edges)
                )
                yield edges.slice(start, stop - start)
                start, self._rest = stop, max(self._rest - (stop - start), 0)

    def finish(self, teach: Teach) -> None:
        """Teach those that arrived after the last edge."""
        self._teach_until(len(self._times), teach)

    def _pause(self, count: int, teach: Teach) -> None:
        if count > self._done:
            self._teach_until(count, teach)
            self._pauses += 1
            self._rest = min(max(self._pauses - _FREE_PAUSES, 0) * _GAP_GROWTH, _MOST_GAP_EDGES)

    def _teach_until(self, stop: int, teach: Teach) -> None:
        if (count := stop - self._done) > 0:
            used, self._done = teach(self.labels[self._done : stop]), stop
            self.outcomes.update(used=used, unknown=count - used, late=-count)
