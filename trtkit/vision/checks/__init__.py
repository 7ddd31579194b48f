"""The parts of `check_preprocessing`: reading a tensor, finding the image in it, and explaining its values."""
