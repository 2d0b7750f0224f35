"""How the default detector answers the generated scenarios.

python -m tests.benchmarks.scenarios
"""

from itertools import product

import polars as pl
from sklearn.metrics import average_precision_score

from detectors import EdgeBatch, Options, Pipeline, create
from tests.support import scenarios
from tests.support.scenarios import DAY

SEED = 1


def run(edges, attrs=(), seed=0):
    columns = edges["src"], edges["dst"], edges["time"]
    batch = EdgeBatch.of(
        *columns, attrs={name: edges[name] for name in attrs}, tags={"odd": edges["odd"]}
    )
    results = Pipeline(create(options=Options(seed=seed))).process(batch)
    return edges.with_columns(score=results.score, flagged=results.flagged), results.alerts


def attack(scenario):
    """Online learning makes the borderline cases a matter of chance, so each has eight runs."""
    flagged, firsts, messages = [], [], []
    for stream_seed, seed in product(range(4), range(2)):
        edges, alerts = run(scenario(stream_seed), seed=seed)
        odd = edges.filter("odd")
        flagged.append(round(100 * odd["flagged"].mean()))
        if true := [alert for alert in alerts if any(sample["odd"] for sample in alert.samples)]:
            firsts.append(odd.filter(pl.col("time") <= true[0].last_time).height)
            messages.append(len(true))
    print(
        f"{scenario.__name__}: % flagged {sorted(flagged)}; {len(firsts)} of 8 alert, at edges "
        f"{sorted(firsts)}, in {sorted(messages)} messages"
    )


def main():
    for scenario in (
        scenarios.long_flood,
        scenarios.slow_ramp,
        scenarios.camouflaged,
        scenarios.during_warmup,
    ):
        attack(scenario)

    edges, alerts = run(scenarios.new_service(SEED))
    by_day = (
        edges.filter("odd").group_by(pl.col("time") // DAY).agg(pl.mean("flagged")).sort("time")
    )
    days = [int(alert.last_time // DAY) - 1 for alert in alerts]
    print(
        f"new_service: flagged, by day, {by_day['flagged'].round(4).to_list()}; "
        f"messages on days {days}"
    )

    edges, alerts = run(scenarios.ordinary(30, 40_000, SEED))
    opened = sum(alert.status == "opened" for alert in alerts)
    print(
        f"30 ordinary days: {edges['flagged'].mean():.3%} flagged; {opened / 30:.2f} alerts a day"
    )

    for attrs in ((), ("amount", "port")):
        edges = run(scenarios.odd_attributes(SEED), attrs)[0].tail(20_000)
        precision = average_precision_score(edges["odd"], edges["score"])
        print(f"odd_attributes with {attrs or 'none'}: average precision {precision:.3f}")


if __name__ == "__main__":
    main()
