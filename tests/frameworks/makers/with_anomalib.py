"""Usage: with_anomalib.py padim|patchcore. Fits on good synthetic plates, and exports in many ways.

It writes model.onnx, which has the plates' own size, and the other exports beside it. expected.npz
has plates that the model has not seen, with what anomalib makes of them.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from anomalib.data import Folder
from anomalib.engine import Engine
from anomalib.models import Padim, Patchcore
from PIL import Image

from boxwright.synthetic.plates import SIZE_WH, plate

BACKBONE = "resnet18.a1_in1k"
SHAPE = (160, 256)
CROPPED_SHAPE = (128, 224)
rng = np.random.default_rng(0)
torch.manual_seed(0)


def plates(count, is_bad):
    return [plate(rng, np.ones(3), [i % 3] if is_bad else [])[0] for i in range(count)]


def save(images, folder):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number, image in enumerate(images):
        Image.fromarray(image).save(f"{folder}/{number:03}.bmp")


def export(name, shape):
    model.to_onnx(".", name, shape, opset_version=18, external_data=False)
    Path(f"weights/onnx/{name}.onnx").replace(f"{name}.onnx")


save(plates(40, False), "plates/good")
save(plates(12, False), "plates/good-held-out")
save(plates(12, True), "plates/bad")
data = Folder(
    "plates",
    "good",
    root="plates",
    abnormal_dir="bad",
    normal_test_dir="good-held-out",
    val_split_mode="same_as_test",
    num_workers=0,
)
options = {"backbone": BACKBONE, "visualizer": False, "evaluator": False}
if sys.argv[1] == "padim":
    model = Padim(n_features=50, pre_processor=Padim.configure_pre_processor(SHAPE), **options)
else:
    resizing = Patchcore.configure_pre_processor(SHAPE)
    model = Patchcore(coreset_sampling_ratio=0.02, pre_processor=resizing, **options)
engine = Engine(accelerator="cpu", logger=False, enable_progress_bar=False)
engine.fit(model, datamodule=data)

images = plates(30, False) + plates(30, True)
save(images, "unseen")
batches = engine.predict(model, data_path="unseen")
items = sorted((item for batch in batches for item in batch), key=lambda item: item.image_path)
with torch.no_grad():  # This is what anomalib's inferencers run, and what it exports.
    deployed = [model.eval()(torch.tensor(image).permute(2, 0, 1)[None] / 255) for image in images]
np.savez(
    "expected.npz",
    images=images,
    is_bad=np.arange(len(images)) >= 30,
    predicted_score=[float(item.pred_score) for item in items],
    predicted_label=[bool(item.pred_label) for item in items],
    deployed_score=[float(result.pred_score) for result in deployed],
    deployed_label=[bool(result.pred_label) for result in deployed],
    deployed_mask=[result.pred_mask[0, 0].numpy() for result in deployed],
)

export("model", SIZE_WH[::-1])
for name, shape in {"small": SHAPE, "open": None}.items():  # As the manual does it.
    exported = engine.export(model, "onnx", export_root=".", model_file_name=name, input_size=shape)
    for file in exported.parent.glob(f"{name}.onnx*"):
        file.replace(file.name)
if sys.argv[1] == "patchcore":
    model.pre_processor = Patchcore.configure_pre_processor(SHAPE, CROPPED_SHAPE)
    export("cropped", SHAPE)
    export("cropped-open", None)
else:
    model.post_processor.image_sensitivity = 0.7
    export("sensitive", SHAPE)
    model.post_processor.image_sensitivity = 0.5
    for name in ("image_min", "image_max", "pixel_min", "pixel_max"):
        getattr(model.post_processor, name).fill_(np.nan)
    export("unvalidated", SHAPE)
    model.post_processor = None
    export("raw", SHAPE)
