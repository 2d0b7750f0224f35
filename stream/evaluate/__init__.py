"""Grading detectors on a history."""
