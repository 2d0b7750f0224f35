"""Why an edge scored as it did, in plain words, with what was observed and what is usual.

A surge or an attribute is a reason when its odds are a fair share of the score. For the head, each
possible reason is tried: the features behind it are set to their usual values, and the reason
stands if the edge then scores clearly lower.
"""

from collections.abc import Iterator

import numpy as np

from detectors.alerts.alert import Reason, duration, some
from detectors.compiled import Floats
from detectors.features import counts, surges, surprises
from detectors.features.counts import HALF_LIVES, NODE_COUNTS, NODE_WIDTH, count_of, feature_of
from detectors.features.memory import Seen
from detectors.graph.batch import EdgeBatch
from detectors.lanes import LANES
from detectors.verdict.evidence import ATTRIBUTES, LEARNED, SURGE, Evidence, read

_MOST = 3
_LEAST_SHARE, _LEAST_DROP = 2.5, 0.7  # both in log odds
_RECENT_LANES, _EVER = 5, LANES - 1
_FAMILIAR = 0.6  # the likeness of two nodes that share their neighbours


def explain(edges: EdgeBatch, evidence: Evidence, row: int, typical: Floats) -> list[Reason]:
    """The main reasons for one edge's score, the weightiest first, given typical features."""
    seen = Seen._make(column[row : row + 1] for column in evidence.seen)
    ends = str(edges.src[row].as_py()), str(edges.dst[row].as_py())
    tried = list(_learned(seen, ends, typical))
    runs = [evidence.runs[row]] * (len(tried) + 1)
    if runs[0] > 0:
        tried.append((_unlikely_run(seen, ends[0]), seen.features[0]))
        runs.append(0)
    rows = np.zeros(len(tried) + 1, np.int64)
    features = np.stack([seen.features[0], *(usual for _, usual in tried)])
    variants = Seen._make(column[rows] for column in seen)._replace(features=features)
    logits, attrs = read(evidence.head, variants), evidence.surprises[rows + row]
    trials = Evidence(evidence.head, variants, logits, np.array(runs, np.float32), attrs)
    odds, *without = trials.odds(in_parts=True)
    drops = [odds[LEARNED] - changed[LEARNED] for changed in without]
    least = min(_LEAST_DROP, max(drops, default=0))  # the best stands even if none is clear
    found: list[tuple[float, float, Reason]] = [
        (odds[LEARNED], drop, reason)
        for (reason, _), drop in zip(tried, drops, strict=True)
        if drop >= least and drop > 0
    ]
    found.append((odds[SURGE], 0, _surge(seen, ends)))
    if edges.attrs:
        found.append((odds[ATTRIBUTES], 0, _attribute(edges, row, evidence.surprises[row], ends)))
    found.sort(key=lambda each: each[:2], reverse=True)
    return [reason for part, _, reason in found if part > odds.max() - _LEAST_SHARE][:_MOST]


def _learned(seen: Seen, ends: tuple[str, str], typical: Floats) -> Iterator[tuple[Reason, Floats]]:
    """Each possible reason, and the features as they would be without it."""
    features, beat_s = seen.features[0], float(seen.stamps["beat_s"][0])
    for end, node in enumerate(ends):
        half = slice(end * NODE_WIDTH, (end + 1) * NODE_WIDTH)
        yield from _new_peers(features, end, node, beat_s)
        ages = count_of(features[half][NODE_COUNTS:])
        idle = 32 * ages[1 + end]
        usual = features.copy()
        usual[half] = typical[half]
        verb = "received" if end else "sent"
        if not idle:
            text = (
                f"{node} had never {verb} anything"
                if ages[0]
                else f"{node} had not been seen before"
            )
            yield Reason(code="newcomer", node=node, text=text, observed=0, usual=None), usual
        elif idle > HALF_LIVES[4]:
            gap_s = 256 * ages[0] * beat_s / max(count_of(features[half][end * LANES + _EVER]), 1)
            text = f"{node} had {verb} nothing for {duration(idle * beat_s)}"
            text += (
                f"; its mean gap is {duration(gap_s)}"
                if idle * beat_s > gap_s
                else ", and seldom does"
            )
            yield (
                Reason(
                    code="dormant",
                    node=node,
                    text=text,
                    observed=_round(idle * beat_s),
                    usual=_round(gap_s),
                ),
                usual,
            )
    if features[counts.UNMET]:
        usual, likeness = features.copy(), slice(counts.LIKENESS, counts.LIKENESS + 9)
        usual[likeness] = np.maximum(typical[likeness], _FAMILIAR)
        alike = max(float(features[likeness].max()), 0)
        text = (
            f"{ends[0]} and {ends[1]} had never met, and their neighbourhoods are {alike:.0%} alike"
        )
        if alike < _FAMILIAR:
            yield (
                Reason(
                    code="strangers", node=ends[0], text=text, observed=round(alike, 2), usual=None
                ),
                usual,
            )


def _new_peers(
    features: Floats, end: int, node: str, beat_s: float
) -> Iterator[tuple[Reason, Floats]]:
    start = end * NODE_WIDTH
    usual = features.copy()
    own = count_of(features[start : start + NODE_COUNTS])
    new_at, spans = counts.NEW_SENT + end * LANES, np.array(HALF_LIVES[:_RECENT_LANES]) / np.log(2)
    new = own[new_at : new_at + LANES].copy()
    # The burst's span is the shortest that holds most of the recent new peers.
    lane = int(np.argmax(new[:_RECENT_LANES] >= 0.6 * new[_RECENT_LANES - 1]))
    age = max(256 * count_of(features[start + NODE_COUNTS]), spans[-1])
    rate = max(new[_EVER] - 1.5 * new[_RECENT_LANES - 1], 0) / age  # part of the burst has faded
    if new[lane] < 2 * rate * spans[lane] + 1:
        return
    excess = np.maximum(
        new - np.append(rate * spans, new[_RECENT_LANES:] - new[_RECENT_LANES - 1]), 0
    )
    own[new_at : new_at + LANES] -= excess
    own[end * LANES : (end + 1) * LANES] -= excess
    for block in (counts.TIMED, counts.STRANGERS):
        own[block + 4 * end : block + 4 * end + 4] -= excess[-1]
    usual[start : start + NODE_COUNTS] = feature_of(np.maximum(own, 0))
    observed, expected = round(float(new[lane]) + 1), _round(rate * spans[lane])
    verb = "was contacted by" if end else "contacted"
    peers = f"about {some(observed, 'new peer')} in {duration(spans[lane] * beat_s)}"
    text = f"{node} {verb} {peers}; usually {expected:g}"
    yield (
        Reason(
            code="new_sources" if end else "new_targets",
            node=node,
            text=text,
            observed=observed,
            usual=expected,
        ),
        usual,
    )


def _unlikely_run(seen: Seen, node: str) -> Reason:
    new = round(float(count_of(seen.features[0, counts.NEW_SENT + _RECENT_LANES - 1])) + 1)
    span_s = HALF_LIVES[_RECENT_LANES - 1] / np.log(2) * seen.stamps["beat_s"][0]
    text = (
        f"{node} made about {some(new, 'new contact')} in {duration(span_s)}, unlike its usual ones"
    )
    return Reason(code="unlikely_run", node=node, text=text, observed=new, usual=None)


def _surge(seen: Seen, ends: tuple[str, str]) -> Reason:
    # The pair is named if it explains nearly as much as one of its ends does.
    who = int(np.argmax(seen.surges[0, :, 0] + [0.5, 0, 0]))
    volumes = count_of(seen.features[0, surges.VOLUMES[who] :][:2])
    habits = 2 ** seen.surges[0, who, 1:] - 1
    span = int(volumes[0] < 0.6 * volumes[1])
    observed, usual = round(float(volumes[span]) + 1), _round(habits[span])
    edges = f"about {some(observed, 'edge')}"
    did = (
        f"{ends[0]} sent {edges} to {ends[1]}",
        f"{ends[0]} sent {edges}",
        f"{ends[1]} received {edges}",
    )
    span_s = surges.SPANS_IN_PULSES[span] * seen.stamps["beat_s"][0]
    text = f"{did[who]} in {duration(span_s)}; usually {usual:g}"
    return Reason(code="surge", node=ends[who == 2], text=text, observed=observed, usual=usual)


def _attribute(edges: EdgeBatch, row: int, found: Floats, ends: tuple[str, str]) -> Reason:
    which = int(np.argmax(found[:, surprises.SURPRISE]))
    name, attribute = list(edges.attrs.items())[which]
    number, who = attribute.number[row], int(found[which, surprises.CONTEXT])
    value = str(attribute.values[row].as_py())[:100] if np.isnan(number) else f"{number:.15g}"
    whose = (
        f"{ends[0]} to {ends[1]}",
        f"edges from {ends[0]}",
        f"edges to {ends[1]}",
        "this stream",
    )[who]
    usual, node = found[which, surprises.USUAL_NUMBER], ends[who == 2]
    if not np.isnan(usual):
        text = f"{name} was {value}; for {whose} it is usually about {_round(usual):g}"
        return Reason(
            code="odd_number", node=node, text=text, observed=float(number), usual=_round(usual)
        )
    seen, history = (
        round(float(found[which, at])) for at in (surprises.TIMES_SEEN, surprises.HISTORY)
    )
    text = f"{name} was {value}, seen in {seen:,} of the last {history:,} for {whose}"
    return Reason(code="rare_value", node=node, text=text, observed=seen, usual=None)


def _round(value: float) -> float:
    return float(f"{value:.2g}") if abs(value) >= 0.05 else 0.0
