"""Pretrained networks: fetched and pinned, run on ONNX Runtime, and read as channels or as dense maps."""
