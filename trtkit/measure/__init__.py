"""Accuracy and speed: `compare`, `benchmark`, `profile` and mAP."""
