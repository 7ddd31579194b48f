"""Scripts that produce the figures in docs/reference/benchmarks.md."""
