"""Build TensorRT engines, read engine files, and run engines and ONNX models."""
