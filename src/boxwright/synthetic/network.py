"""The small detector that `scripts/train_demo_network.py` trained on synthetic plates."""

from pathlib import Path

NETWORK_FILE = Path(__file__).with_name("plates.onnx")
NOTICE = "These predictions are from a small real network, trained on other synthetic plates."
