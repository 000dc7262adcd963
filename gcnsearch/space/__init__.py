"""Architectures and spaces: immutable plain data, without torch."""
