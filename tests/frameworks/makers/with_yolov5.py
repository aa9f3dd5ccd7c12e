"""Writes model.onnx and expected.npz here."""

from pathlib import Path

import torch
from samples import enliven, letterboxed, picture, save_expected, use_the_tracing_exporter
from yolov5 import export
from yolov5.models.yolo import DetectionModel
from yolov5.utils.general import non_max_suppression

use_the_tracing_exporter()
image = picture(160, 128)
network = DetectionModel(str(export.ROOT / "models/yolov5n.yaml"), nc=2)
enliven(network, letterboxed(image))
# A centre can lie half a cell outside the input, which is refused. Training keeps it within.
for head in network.model[-1].m:
    head.weight.data.view(3, 7, -1)[:, :2] *= 0.01
network.model[-1].export = True
network.model[-1].inplace = False
network.names = {0: "a", 1: "b"}
planes = torch.tensor(letterboxed(image)).permute(2, 0, 1)[None] / 255
rows = non_max_suppression(network(planes)[0].detach())[0].numpy()
save_expected(image, rows[:, :4] - [0, 16, 0, 16], rows[:, 4], rows[:, 5].astype(int))
export.export_onnx(network, planes, Path("model.pt"), 13, False, False)
