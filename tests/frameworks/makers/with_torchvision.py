"""Usage: with_torchvision.py NAME CLASSES. Exports a segmentation or a classifier as model.onnx."""

import sys

import torchvision
from samples import export_for_imagenet_input

name, options = sys.argv[1], {"num_classes": int(sys.argv[2])}
outputs = ["output"]
if name.startswith("deeplab"):
    options |= {"weights_backbone": None, "aux_loss": True}
    outputs = ["out", "aux"]
export_for_imagenet_input(torchvision.models.get_model(name, **options), outputs, dynamo=False)
