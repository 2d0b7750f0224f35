"""The figures for one detector, and the trivial baselines that it should beat."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from detectors.alerts.alert import duration
from detectors.compiled import Doubles, Flags
from detectors.pipeline import Results
from stream.ingest.edges import KEEP

HEADINGS = ("Detector", "AUC", "AP", "Flagged", "Alerted", "Delay", "False alerts", "A day")

_TAG = "#number"
NUMBER = KEEP + _TAG
"""The column with each edge's place, which alerts quote."""


@dataclass(frozen=True, slots=True)
class Curve:
    """Recall, precision and the false positive rate at each distinct score, from the highest.

    Examples
    --------
    >>> curve = Curve.of(np.array([0.9, 0.8, 0.8, 0.1]), np.array([True, False, True, False]))
    >>> curve.auc, round(curve.average_precision, 3)
    (0.875, 0.833)
    """

    recall: Doubles
    precision: Doubles
    false_rate: Doubles

    @classmethod
    def of(cls, scores: Doubles, odd: Flags) -> "Curve":
        """Rank the edges."""
        order = np.argsort(-scores)
        last = np.flatnonzero(np.append(np.diff(scores[order]), 1))
        hits = np.cumsum(odd[order])[last]
        return cls(hits / hits[-1], hits / (last + 1), (last + 1 - hits) / (~odd).sum())

    @property
    def auc(self) -> float:
        """The area under the ROC curve."""
        return float(np.trapezoid(np.append(0, self.recall), np.append(0, self.false_rate)))

    @property
    def average_precision(self) -> float:
        """Precision, averaged over recall."""
        return float(np.diff(self.recall, prepend=0) @ self.precision)


@dataclass(frozen=True, slots=True)
class Grade:
    """A contender's ranking and, if it is a detector, how it alerted.

    Attributes
    ----------
    false_alerts
        For each, the places of the edges that it quotes.
    """

    name: str
    curve: Curve
    alerting: tuple[str, ...] = ("",) * 5
    flagged: Flags | None = None
    false_alerts: tuple[set[int], ...] = ()

    @property
    def cells(self) -> tuple[str, ...]:
        """One row under :data:`HEADINGS`."""
        ranking = f"{self.curve.auc:.3f}", f"{self.curve.average_precision:.3f}"
        return self.name, *ranking, *self.alerting


def grade(name: str, edges: pl.DataFrame, results: Results) -> Grade:
    """Grade a detector. An alert is true if it quotes an edge of an incident."""
    incident, time = edges["incident"], pl.col("time")
    delays = (
        edges.with_columns(flagged=results.flagged)
        .drop_nulls("incident")
        .group_by("incident")
        .agg(delay=time.filter("flagged").min() - time.min())["delay"]
    )
    quoted: dict[str, set[int]] = {}
    for alert in results.alerts:
        quoted.setdefault(alert.id, set()).update(sample[_TAG] for sample in alert.samples)
    found = [{*incident.gather(list(each)).drop_nulls()} for each in quoted.values()]
    false = tuple(each for each, hits in zip(quoted.values(), found, strict=True) if not hits)
    days = np.ptp(edges["time"].to_numpy()) / 86_400
    cells = (
        f"{delays.count()}/{len(delays)}",
        f"{len(set().union(*found))}/{len(delays)}",
        duration(np.median(delays.drop_nulls().to_numpy())) if delays.count() else "",
        str(len(false)),
        f"{len(false) / days:.2f}" if days else "",
    )
    curve = Curve.of(results.score, incident.is_not_null().to_numpy())
    return Grade(name, curve, cells, results.flagged, false)


def baselines(edges: pl.DataFrame) -> list[Grade]:
    """Three rules that need no model. Each uses only earlier edges."""
    place = pl.col(NUMBER)
    idle = sum(
        (place.diff().over(end).fill_null(place + 1).log() for end in ("src", "dst")), pl.lit(0)
    )
    rules = edges.select(
        **{
            "rule: new pair": pl.struct("src", "dst").is_first_distinct(),
            "rule: idle ends": idle,
            "rule: busy pair": (place - place.shift(10).over("src", "dst"))
            .fill_null(len(edges))
            .neg(),
        }
    )
    odd = edges["incident"].is_not_null().to_numpy()
    return [Grade(rule.name, Curve.of(rule.cast(pl.Float64).to_numpy(), odd)) for rule in rules]
