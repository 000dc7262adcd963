"""The `Predictor` protocol, models and their files, and loading of published weights."""
