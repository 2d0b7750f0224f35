"""What this worker has scored lately, step by step of the wall clock."""

import math
from collections import deque
from threading import Lock

import msgspec

SPANS_S = (300, 3600, 86_400)
STEPS = 150


class Point(msgspec.Struct, array_like=True):
    """A step's start, its edges, how many were flagged, and the highest and the sum of scores."""

    at: float
    edges: int = 0
    flagged: int = 0
    highest: float = -math.inf
    total: float = 0.0


class Timeline:
    """The last five minutes, hour and day. A step with no edge has no point."""

    def __init__(self) -> None:
        self._points = {span_s: deque[Point](maxlen=STEPS + 1) for span_s in SPANS_S}
        self._lock = Lock()

    def add(self, new: Point) -> None:
        """Count edges that were scored at a time."""
        with self._lock:
            for span_s, points in self._points.items():
                start = new.at - new.at % (span_s // STEPS)
                if not points or points[-1].at < start:
                    points.append(Point(start))
                last = points[-1]
                last.edges, last.flagged = last.edges + new.edges, last.flagged + new.flagged
                last.highest, last.total = max(last.highest, new.highest), last.total + new.total

    def points(self, span_s: int, now: float) -> list[Point]:
        """The points of one of the spans."""
        with self._lock:
            return [point for point in self._points[span_s] if point.at >= now - span_s]
