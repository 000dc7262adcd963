"""The built-in modules. The platform reaches them only through entry points."""
