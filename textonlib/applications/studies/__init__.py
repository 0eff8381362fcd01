"""Recorded experiments on the classifier and the mapper."""
