"""Window methods: from closed snapshots to findings on nodes, groups and whole snapshots."""
