"""Labels, subjects and splits from directories, name patterns and label tables."""
