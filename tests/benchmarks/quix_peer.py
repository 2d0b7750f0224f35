"""The peer of the service: Quix Streams with River's HalfSpaceTrees, exactly once.

It runs in an environment of its own, with `quixstreams` and `river`. Each edge's features are the
decayed counts of its ends. It prints events for each CPU-second, from a fifth of the way on.
"""

import sys
import tempfile
import time
from collections import defaultdict

from quixstreams import Application
from river.anomaly import HalfSpaceTrees

bootstrap, topic, count = sys.argv[1], sys.argv[2], int(sys.argv[3])
model, counts, seen, began = HalfSpaceTrees(seed=0), defaultdict(float), 0, 0.0


def score(event):
    global seen, began
    features = {}
    for end in ("src", "dst"):
        counts[end, event[end]] = recent = 0.99 * counts[end, event[end]] + 0.01
        features[end] = recent
    event["score"] = model.score_one(features)
    model.learn_one(features)
    seen += 1
    if seen == count // 5:
        began = time.process_time()
    if seen == count:
        print((count - count // 5) / (time.process_time() - began), flush=True)
        app.stop()
    return event


with tempfile.TemporaryDirectory() as state:
    app = Application(
        broker_address=bootstrap,
        consumer_group=f"{topic}-peer",
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        state_dir=state,
        loglevel="ERROR",
    )
    alerts = app.dataframe(app.topic(topic)).apply(score).filter(lambda e: e["score"] > 0.999)
    alerts.to_topic(app.topic(f"{topic}-peer-alerts"))
    app.run()
