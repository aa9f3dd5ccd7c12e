"""The adapters on the frameworks' own classes. Run with `make test-frameworks`."""

import ast
import importlib.metadata
import importlib.util
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from projects import write

import boxwright as bw

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore")

ROWS = [[10, 20, 30, 60, 0.5, 1], [0, 0, 64, 48, 0.25, 0]]


@pytest.fixture(params=[torch.float32, torch.float16, torch.bfloat16])
def dtype(request):
    return request.param


@pytest.fixture(params=[2, 0])
def rows(request, dtype):
    return torch.tensor(ROWS, dtype=dtype, requires_grad=True)[: request.param]


@pytest.fixture
def results(monkeypatch):
    """Ultralytics asks for torchvision's version on import, but its results do not use it."""
    version = importlib.metadata.version
    monkeypatch.setattr(
        importlib.metadata,
        "version",
        lambda name: "0.28.0" if name == "torchvision" else version(name),
    )
    return pytest.importorskip("ultralytics.engine.results")


def expected(rows):
    values = np.array(ROWS)[: len(rows)]
    return bw.Detections(values[:, :4], values[:, 5], values[:, 4])


def test_ultralytics(rows, results):
    result = results.Results(np.zeros((80, 100, 3), np.uint8), "", {0: "a", 1: "b"}, rows)
    found = bw.Detections.from_ultralytics(result)
    assert found == expected(rows)
    assert found.data["class_name"].tolist() == ["b", "a"][: len(rows)]


def test_ultralytics_oriented_boxes(rows, results):
    obb = torch.cat([rows[:, :4], torch.full_like(rows[:, :1], 0.5), rows[:, 4:]], dim=1).float()
    result = results.Results(np.zeros((80, 100, 3), np.uint8), "", {0: "a", 1: "b"}, obb=obb)
    found = bw.Detections.from_ultralytics(result)
    theirs = bw.convert_boxes(result.obb.xywhr.detach(), "cxcywh_radians", "corners")
    assert bw.oriented_box_iou(found.corners, theirs).diagonal() == pytest.approx(1, abs=1e-5)
    assert found.xyxy == pytest.approx(result.obb.xyxy.detach().numpy(), abs=1e-4)
    assert found.data["class_name"].tolist() == ["b", "a"][: len(rows)]


def test_ultralytics_trains_on_every_oriented_box_of_an_export(tmp_path, results):
    from ultralytics.data.dataset import YOLODataset

    lines = "22 10 82 70 78 74 18 14 a 0\n52 40 112 100 108 104 48 44 a 0\n"
    source = write(tmp_path / "dota", {"images/a.png": None, "labelTxt/a.txt": lines})
    bw.export_dataset(source, tmp_path / "out", "ultralytics-obb")
    theirs = YOLODataset(
        tmp_path / "out/images/train", data={"names": {0: "a"}}, task="obb", augment=False
    )
    assert np.degrees(theirs[0]["bboxes"][:, 4].numpy()) == pytest.approx([45, 45], abs=1)


def test_yolov5(rows):
    # Its module needs torchvision, which the result class does not, so the class is loaded alone.
    spec = importlib.util.find_spec("yolov5") or pytest.skip("yolov5 is not installed")
    source = ast.parse((Path(spec.origin).parent / "models" / "common.py").read_text())
    source.body = [node for node in source.body if getattr(node, "name", "") == "Detections"]
    scope = {"torch": torch, "Path": Path, "xyxy2xywh": lambda x: x, "TryExcept": lambda _: id}
    exec(compile(source, spec.origin, "exec"), scope)
    timer = SimpleNamespace(t=0)
    result = scope["Detections"](
        [np.zeros((80, 100, 3))], [rows], [""], [timer] * 3, {0: "a", 1: "b"}, (1, 3, 80, 100)
    )
    assert bw.Detections.from_yolov5(result) == expected(rows)


def test_detectron2(rows):
    structures = pytest.importorskip("detectron2.structures")
    instances = structures.Instances(
        (80, 100),
        pred_boxes=structures.Boxes(rows[:, :4]),
        scores=rows[:, 4],
        pred_classes=rows[:, 5].long(),
    )
    assert bw.Detections.from_detectron2({"instances": instances}) == expected(rows)


@pytest.mark.parametrize(("threshold", "count"), [(0.5, 1), (1, 0)])
def test_transformers(dtype, threshold, count):
    transformers = pytest.importorskip("transformers")
    outputs = SimpleNamespace(
        logits=torch.tensor([[[0, 4, 0], [0, 0, 4]]], dtype=dtype, requires_grad=True),
        pred_boxes=torch.tensor([[[0.5, 0.5, 0.25, 0.5]] * 2], dtype=dtype, requires_grad=True),
    )
    (result,) = transformers.DetrImageProcessorPil().post_process_object_detection(
        outputs, threshold, target_sizes=[(80, 128)]
    )
    found = bw.Detections.from_transformers(result, {0: "a", 1: "b"})
    assert found.xyxy.tolist() == [[48, 20, 80, 60]] * count
    assert found.data["class_name"].tolist() == ["b"] * count


@pytest.mark.parametrize("shape", [(375, 500), (1080, 1920), (901, 333)])
def test_ultralytics_masks_go_back_through_its_own_letterbox(shape, results):
    from ultralytics.data.augment import LetterBox

    truth = bw.CompactMask.from_boxes([[60, 90, 260, 300]], shape)
    image = np.dstack([truth[0] * np.uint8(255)] * 3)
    for auto in (False, True):
        boxed = torch.tensor(LetterBox(auto=auto)(image=image)[None, :, :, 0] > 127)
        result = results.Results(image, "", {1: "b"}, torch.tensor(ROWS[:1]), masks=boxed.byte())
        assert np.abs(bw.Detections.from_ultralytics(result).mask.xyxy - truth.xyxy).max() <= 2


def test_detectron2_masks():
    structures = pytest.importorskip("detectron2.structures")
    masks, rows = torch.rand(2, 80, 100) > 0.5, torch.tensor(ROWS)
    for given in (masks, structures.BitMasks(masks)):
        instances = structures.Instances((80, 100), pred_boxes=structures.Boxes(rows[:, :4]))
        instances.scores = rows[:, 4]
        instances.pred_classes = rows[:, 5]
        instances.pred_masks = given
        assert bw.Detections.from_detectron2({"instances": instances}).mask == masks.numpy()


@pytest.mark.parametrize("binary_maps", [False, True])
@pytest.mark.parametrize(("threshold", "count"), [(0.5, 2), (1, 0)])
def test_transformers_segments(binary_maps, threshold, count):
    transformers = pytest.importorskip("transformers")
    logits = torch.full((1, 2, 384, 384), -9.0)
    logits[0, 0, 10:20, 30:60] = logits[0, 1, 100:150, 0:10] = 9
    outputs = SimpleNamespace(
        class_queries_logits=torch.tensor([[[9.0, 0, 0], [0, 9, 0]]]), masks_queries_logits=logits
    )
    (result,) = transformers.Mask2FormerImageProcessorPil().post_process_instance_segmentation(
        outputs, threshold, target_sizes=[(384, 384)], return_binary_maps=binary_maps
    )
    found = bw.Detections.from_transformers(result)
    assert found.mask_area[np.argsort(found.class_id)].tolist() == [300, 500][:count]
