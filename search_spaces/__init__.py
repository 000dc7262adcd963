"""The bundled spaces and published models, shipped as package data."""
