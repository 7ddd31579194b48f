"""Detection heads beside Ultralytics' own decoding of the same ONNX files."""
