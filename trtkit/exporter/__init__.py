"""`export`: torch modules and Ultralytics weights to ONNX."""
