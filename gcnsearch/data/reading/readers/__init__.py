"""The built-in readers, which are registered as entry points."""
