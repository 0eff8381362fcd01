"""Benchmarks, one thread on each side. See docs/benchmarks.md."""
