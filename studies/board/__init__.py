"""TensorBoard, served from a log folder that mirrors the store."""
