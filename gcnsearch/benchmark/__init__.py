"""Benchmarks of gcnsearch against a plain PyTorch implementation of the same mathematics."""
