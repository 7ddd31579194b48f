"""`deploy`: from a model file to a verified engine and an HTML report."""
