"""The detectors, one method to a module."""
