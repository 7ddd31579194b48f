"""`fix`: the edits that make a model ready for a TensorRT release."""
