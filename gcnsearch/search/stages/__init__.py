"""The stages of a search: starting points, trained trials, shared-weight trials, and selecting a winner."""
