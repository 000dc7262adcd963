"""Time budgets of a search: validating one, dividing it among the stages, and sizing each stage to its part."""
