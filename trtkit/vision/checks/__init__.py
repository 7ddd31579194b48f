"""`check_preprocessing` and `check_boxes`: diagnose mistakes in a user's own pre- and post-processing."""
