"""Benchmarks. docs/validation/index.md has their results."""
