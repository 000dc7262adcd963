"""Tools for plugin authors: a package template and contract checks."""
