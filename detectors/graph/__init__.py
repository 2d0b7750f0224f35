"""Edges, nodes, event time and rolling snapshots."""
