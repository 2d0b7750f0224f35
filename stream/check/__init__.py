"""``oddedge check``: whether a deployment would work, found out without changing anything."""
