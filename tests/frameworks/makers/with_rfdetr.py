"""Writes model.onnx and expected.npz here, for an RF-DETR that is fine-tuned to one class."""

import shutil
from pathlib import Path

import torch
from PIL import Image
from rfdetr import RFDETRNano
from samples import picture, save_expected, use_the_tracing_exporter

use_the_tracing_exporter()
torch.manual_seed(0)
source = RFDETRNano(pretrain_weights=None, num_classes=1, resolution=320, device="cpu")
network = source.model.model.eval()
for head in (network.class_embed, network.bbox_embed.layers[-1]):
    torch.nn.init.normal_(head.weight, 0, 0.05)
torch.nn.init.zeros_(network.class_embed.bias)

image = picture(800, 640)  # It is shrunk, so the way of resizing is checked too.
found = source.predict(Image.fromarray(image), threshold=0.25)
save_expected(image, found.xyxy, found.confidence, found.class_id)
source.export(output_dir="export", verbose=False)
shutil.move(next(Path("export").glob("*.onnx")), "model.onnx")
