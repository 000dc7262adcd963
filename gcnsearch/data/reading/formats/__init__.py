"""Parsers of file containers: archives, tables, JSON, NumPy, MATLAB and pickle."""
