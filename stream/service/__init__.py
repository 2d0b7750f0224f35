"""``oddedge run``: a worker, the slots that it owns, and what each reads and writes."""
