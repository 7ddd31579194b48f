"""Darknet's `.cfg` and `.weights` to ONNX, computing what AlexeyAB/darknet does at inference."""
