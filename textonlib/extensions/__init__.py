"""Descriptors that are in neither paper."""
