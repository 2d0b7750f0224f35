"""From a window to the graphs that a method passes messages on."""
