"""Usage: with_ultralytics.py NAME CLASSES OPTIONS. Writes model.onnx and expected.npz here."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import ultralytics
import yaml
from samples import enliven, letterboxed, picture, save_expected, use_the_tracing_exporter
from ultralytics.nn.tasks import yaml_model_load

name, classes, options = sys.argv[1], int(sys.argv[2]), json.loads(sys.argv[3])
use_the_tracing_exporter()
is_rtdetr = "rtdetr" in name
kind = ultralytics.RTDETR if is_rtdetr else ultralytics.YOLO
# Random weights amplify the rounding in a resize, so no model has to resize this picture.
image = picture(160, 160 if is_rtdetr or "cls" in name else 128)

Path(f"{name}.yaml").write_text(yaml.safe_dump(yaml_model_load(f"{name}.yaml") | {"nc": classes}))
source = kind(str(Path(f"{name}.yaml").absolute()))
enliven(source.model, letterboxed(image))
if "26" in name and source.task != "semantic":
    # Its distances to a box's sides are plain outputs, which training makes positive.
    for branch in source.model.model[-1].one2one_cv2:
        branch[-1].weight.data *= 0.01
        branch[-1].bias.data += 5
shutil.move(source.export(format="onnx", imgsz=160, simplify=False, **options), "model.onnx")

if source.task == "obb":  # Older releases clip its centre and size as if they were two corners.
    ultralytics.utils.ops.clip_boxes = lambda boxes, _: boxes
exported = ultralytics.YOLO("model.onnx", task=source.task)
predictor = source.task_map[source.task]["predictor"]
(result,) = exported.predict(
    image[:, :, ::-1].copy(), predictor=predictor, imgsz=160, rect=False, retina_masks=True
)
if source.task in ("classify", "semantic"):
    output = result.probs if source.task == "classify" else result.semantic_mask
    np.savez("expected.npz", image=image, output=output.data.numpy())
    sys.exit()
more = {} if result.masks is None else {"masks": result.masks.data.numpy() > 0}
boxes = (result.boxes if result.obb is None else result.obb).numpy()
if result.obb is not None:
    more = {"corners": boxes.xyxyxyxy}
save_expected(image, boxes.xyxy, boxes.conf, boxes.cls.astype(int), **more)
