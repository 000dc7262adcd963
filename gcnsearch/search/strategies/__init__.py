"""The built-in strategies. They are reached through entry points."""
