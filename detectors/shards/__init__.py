"""The default detector in stages, which spread one graph over many workers.

A router stamps the edges, the shards hold the nodes and score, and a judge learns and gathers the
scores. They share nothing but letters. ``docs/shards.md`` explains them.
"""

from detectors.shards.judge import Judge
from detectors.shards.router import Router, Routing
from detectors.shards.shard import Shard
from detectors.shards.stage import Stage
from detectors.shards.together import ShardedGraph

__all__ = ["Judge", "Router", "Routing", "Shard", "ShardedGraph", "Stage"]
