"""Errors, files, YAML, tables and the plugin registry. Nothing here imports torch."""
