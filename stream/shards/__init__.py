"""One graph across many workers: its stages as slots, and the topic that carries their letters."""
