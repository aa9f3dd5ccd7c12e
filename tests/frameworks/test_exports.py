"""`load_model` on real ONNX exports with random weights, against the framework's own results."""

import numpy as np
import pytest

import boxwright as bw

torch = pytest.importorskip("torch")
pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.filterwarnings("ignore")

IMAGE = (
    np.random.default_rng(0)
    .integers(256, size=(8, 10, 3), dtype=np.uint8)
    .repeat(16, 0)
    .repeat(16, 1)
)


def enliven(network):
    """Fresh detectors give every box the same tiny score. These weights give a spread."""
    torch.manual_seed(0)
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
        elif isinstance(module, torch.nn.Conv2d | torch.nn.Linear) and module.bias is not None:
            torch.nn.init.normal_(module.bias, 0, 0.1)
            torch.nn.init.normal_(module.weight, 0, 0.8 * module.weight[0].numel() ** -0.5)
    for module in network.eval().modules():
        module.train(True) if isinstance(module, torch.nn.BatchNorm2d) else None
    pixels = np.pad(IMAGE, [(16, 16), (0, 0), (0, 0)], constant_values=114)
    with torch.no_grad():
        network(torch.tensor(pixels).permute(2, 0, 1)[None] / 255)
    return network.eval()


def assert_same(ours, theirs, size_wh=(160, 128)):
    theirs = theirs.clip(size_wh)
    theirs = theirs[(theirs.xyxy[:, 2:] > theirs.xyxy[:, :2]).all(axis=1)]
    theirs = theirs[np.argsort(-theirs.confidence, kind="stable")[:5]]
    assert len(theirs) >= 3
    for row in range(len(theirs)):
        gap = np.abs(ours.xyxy - theirs.xyxy[row]).max(axis=1) + (
            ours.class_id != theirs.class_id[row]
        )
        assert gap.min() < 0.1
        assert ours.confidence[gap.argmin()] == pytest.approx(theirs.confidence[row], abs=1e-3)
        if theirs.mask is not None and theirs.mask_area[row] > 50:
            assert ours.mask[[gap.argmin()]].iou(theirs.mask[[row]])[0, 0] > 0.85


@pytest.mark.parametrize(
    ("name", "options", "layout"),
    [
        ("yolov8n", {}, "yolov8"),
        ("yolo11n", {"dynamic": True}, "yolov8"),
        ("yolo11n-seg", {}, "yolov8"),
        ("yolov8n", {"nms": True}, "end-to-end"),
        ("yolov10n", {"nms": False}, "end-to-end"),
        ("yolo26n", {"nms": False}, "end-to-end"),
        ("rtdetr-l", {}, "ultralytics-rtdetr"),
    ],
)
def test_ultralytics(tmp_path, monkeypatch, name, options, layout):
    pytest.importorskip("torchvision")
    monkeypatch.setenv("YOLO_OFFLINE", "true")
    monkeypatch.setenv("YOLO_AUTOINSTALL", "false")
    monkeypatch.chdir(tmp_path)
    ultralytics = pytest.importorskip("ultralytics")
    kind = ultralytics.RTDETR if "rtdetr" in name else ultralytics.YOLO
    # Random weights amplify the rounding in a resize, so the stretching model gets a square.
    image = np.vstack([IMAGE, IMAGE[:32]]) if "rtdetr" in name else IMAGE
    source = kind(f"{name}.yaml")
    enliven(source.model)
    file = source.export(format="onnx", imgsz=160, simplify=False, **options)
    result = kind(file).predict(
        image[:, :, ::-1].copy(), imgsz=160, rect=False, retina_masks=True, iou=1.0
    )[0]
    model = bw.load_model(file)
    assert (model.layout, len(model.class_names)) == (layout, 80)
    # NMS is off on both sides: theirs compares boxes before they are clipped, and ours after.
    assert_same(model(image, iou=1), bw.Detections.from_ultralytics(result), image.shape[1::-1])


def test_yolov5(tmp_path, monkeypatch):
    pytest.importorskip("torchvision")
    monkeypatch.setenv("YOLO_OFFLINE", "true")
    monkeypatch.setenv("YOLOv5_AUTOINSTALL", "false")
    yolo = pytest.importorskip("yolov5.models.yolo")
    from yolov5 import export
    from yolov5.utils.general import non_max_suppression

    network = enliven(yolo.DetectionModel(str(export.ROOT / "models/yolov5n.yaml"), nc=2))
    network.model[-1].export = True
    network.model[-1].inplace = False
    network.names = {0: "a", 1: "b"}
    boxed = (
        torch.tensor(np.pad(IMAGE, [(16, 16), (0, 0), (0, 0)], constant_values=114)).permute(
            2, 0, 1
        )[None]
        / 255
    )
    (rows,) = non_max_suppression(network(boxed)[0].detach())
    old_exporter = torch.onnx.export
    monkeypatch.setattr(torch.onnx, "export", lambda *a, **k: old_exporter(*a, dynamo=False, **k))
    file, _ = export.export_onnx(network, boxed, tmp_path / "v5.pt", 13, False, False)
    model = bw.load_model(file)
    assert model.layout == "yolov5"
    assert_same(model(IMAGE), bw.Detections(rows[:, :4], rows[:, 5], rows[:, 4]).move(0, -16))


@pytest.mark.parametrize(
    ("family", "layout"), [("Detr", "detr"), ("Yolos", "detr"), ("RTDetr", "rt-detr")]
)
def test_transformers(tmp_path, family, layout):
    transformers = pytest.importorskip("transformers")
    options = {
        "Detr": {
            "backbone_config": transformers.ResNetConfig(depths=[1] * 4, out_features=["stage4"]),
            "encoder_layers": 1,
            "decoder_layers": 1,
        },
        "Yolos": {"num_hidden_layers": 1, "image_size": [128, 160]},
        "RTDetr": {"num_queries": 50, "decoder_layers": 1},
    }[family]
    config = getattr(transformers, f"{family}Config")(num_labels=3, **options)
    network = enliven(getattr(transformers, f"{family}ForObjectDetection")(config))
    processor = getattr(transformers, f"{family}ImageProcessorPil")(do_resize=False)
    pixels = processor(IMAGE, return_tensors="pt")["pixel_values"]
    (result,) = processor.post_process_object_detection(
        network(pixels), 0.05, target_sizes=[(128, 160)]
    )

    class Outputs(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.network = network

        def forward(self, pixel_values):
            outputs = self.network(pixel_values)
            return outputs.logits, outputs.pred_boxes

    names = {"input_names": ["pixel_values"], "output_names": ["logits", "pred_boxes"]}
    torch.onnx.export(
        Outputs().eval(), (pixels,), tmp_path / "m.onnx", dynamo=False, opset_version=17, **names
    )
    model = bw.load_model(tmp_path / "m.onnx", layout=layout, confidence=0.05)
    assert_same(model(IMAGE), bw.Detections.from_transformers(result))
