"""Detectors on ONNX Runtime."""
