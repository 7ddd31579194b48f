"""Rewrites that replace nodes which TensorRT does not support with equivalent ones.

Each module here registers its own with `registry.rewrite`. `lint`, `fix`, `triage` and `deploy` all use them.
"""
