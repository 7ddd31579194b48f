"""Rewrites of nodes that a TensorRT lacks or refuses."""
