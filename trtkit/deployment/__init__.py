"""The whole flow, from a model file to a verified engine and its report."""
