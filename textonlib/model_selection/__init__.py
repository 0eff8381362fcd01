"""Splits, cross-validated prediction and significance tests."""
