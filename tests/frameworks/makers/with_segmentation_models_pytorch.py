"""Usage: with_segmentation_models_pytorch.py CLASSES ACTIVATION. Exports a U-Net as model.onnx."""

import sys

import segmentation_models_pytorch as smp
from samples import export_for_imagenet_input

classes, activation = int(sys.argv[1]), None if sys.argv[2] == "logits" else sys.argv[2]
network = smp.Unet("resnet18", encoder_weights=None, classes=classes, activation=activation)
export_for_imagenet_input(network, ["mask"], dynamo=classes == 1)
