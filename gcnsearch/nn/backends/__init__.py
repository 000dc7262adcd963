"""Implementations of the layers, and the dispatch between them.

Each fast path computes the same function as the plain path, and falls back to it where it does not apply.
This package never imports the layers: `protocols` declares what it reads from them.
"""
