"""Rewrites of nodes that a TensorRT lacks or refuses, as other nodes that compute the same.

Each module here registers its own with `registry.rewrite`, and `lint`, `fix`, `triage` and `deploy` then all use them.
"""
