"""Batched transforms from raw keypoints to network input."""
