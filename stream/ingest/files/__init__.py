"""Files of any size, as their tools write them, to events in time order."""
