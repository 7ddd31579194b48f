"""Object detection with YOLO models."""
