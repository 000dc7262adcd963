"""The trainer and its parts, distributed training, and fitting a training to a time budget."""
