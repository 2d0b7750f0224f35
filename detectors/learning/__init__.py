"""Objectives, and the optimiser that follows them online."""
