"""Further adapters on their frameworks' own models and classes. Run with `make test-frameworks`."""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from unittest.mock import MagicMock

import numpy as np
import pytest

import boxwright as bw

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore")

D = bw.Detections
FOUND = D([[10, 20, 30, 60], [0, 0, 50, 40]], [1, 0], [0.5, 0.25])
MASKS = bw.CompactMask.from_boxes(FOUND.xyxy, (80, 200))


@pytest.fixture(params=[2, 0])
def found(request):
    return FOUND[: request.param]


@pytest.fixture
def import_alone(monkeypatch):
    """Imports a module without running its packages' `__init__`, which load a whole framework."""
    folders = {}

    def import_module(name):
        top, *below = name.split(".")
        if top not in folders:
            spec = importlib.util.find_spec(top) or pytest.skip(f"{top} is not installed")
            folders[top] = Path(spec.origin).parent
        for depth in range(len(below)):
            package = ModuleType(".".join([top, *below[:depth]]))
            package.__path__ = [str(folders[top].joinpath(*below[:depth]))]
            monkeypatch.setitem(sys.modules, package.__name__, package)
        return importlib.import_module(name)

    return import_module


@pytest.mark.parametrize("least_score", [0, 1])
def test_torchvisions_mask_rcnn(least_score):
    detection = pytest.importorskip("torchvision.models.detection")
    torch.manual_seed(0)
    backbone = detection.backbone_utils.resnet_fpn_backbone(backbone_name="resnet18", weights=None)
    limits = {"box_detections_per_img": 5, "rpn_post_nms_top_n_test": 20}
    model = detection.MaskRCNN(backbone, 3, 64, 96, box_score_thresh=least_score, **limits)
    (result,) = model.eval()([torch.rand(3, 64, 96)])
    ours = D.from_torchvision(result)
    assert len(ours) == (0 if least_score else 5)
    assert ours.xyxy.tolist() == result["boxes"].tolist()
    assert ours.confidence.tolist() == result["scores"].tolist()
    assert ours.mask_area.tolist() == (result["masks"] > 0.5).sum((1, 2, 3)).tolist()


def test_mmdetections_sample(found, import_alone):
    structures = pytest.importorskip("mmengine.structures")
    sample = import_alone("mmdet.structures.det_data_sample").DetDataSample()
    with pytest.raises(ValueError, match="pred_instances"):
        D.from_mmdetection(sample)
    sample.pred_instances = structures.InstanceData(
        bboxes=torch.tensor(found.xyxy).float(),
        labels=torch.tensor(found.class_id),
        scores=torch.tensor(found.confidence),
        masks=torch.tensor(MASKS.to_dense()[: len(found)]),
    )
    masks = MASKS[: len(found)]
    assert D.from_mmdetection(sample) == D(found.xyxy, found.class_id, found.confidence, mask=masks)


def test_yolo_nas_prediction(found, import_alone, monkeypatch):
    """Its conversion of box formats, which needs the whole library, is replaced."""
    converting = MagicMock(convert_bboxes=lambda bboxes, **_: bboxes)
    for name in (
        "common.factories.bbox_format_factory",
        "training.datasets.data_formats.bbox_formats",
        "training.utils.media.image",
        "training.utils.media.video",
        "training.utils.visualization.detection",
        "training.utils.visualization.classification",
        "training.utils.visualization.segmentation",
        "training.utils.visualization.utils",
    ):
        monkeypatch.setitem(sys.modules, f"super_gradients.{name}", converting)
    results = import_alone("super_gradients.training.utils.predict.prediction_results")
    labels = found.class_id.astype(np.float32)
    prediction = results.DetectionPrediction(
        found.xyxy, "xyxy", found.confidence, labels, (80, 200)
    )
    result = results.ImageDetectionPrediction(np.zeros((80, 200, 3)), prediction, ("dent", "pit"))
    assert D.from_yolo_nas(result) == found
    with pytest.raises(ValueError, match="one image's"):
        D.from_yolo_nas(results.ImagesDetectionPrediction([result, result]))


def test_ncnns_objects(found, import_alone):
    make = import_alone("ncnn.utils.objects").Detect_Object
    xywh = bw.convert_boxes(found.xyxy, "xyxy", "xywh")
    rows = np.column_stack([found.class_id, found.confidence, xywh]).astype(np.float32)
    assert D.from_ncnn([make(*row) for row in rows]) == found


@pytest.mark.parametrize("output_mode", ["binary_mask", "uncompressed_rle", "coco_rle"])
def test_sams_generator(output_mode):
    sam = pytest.importorskip("segment_anything")
    torch.manual_seed(0)
    parts = sam.modeling
    model = parts.Sam(
        parts.ImageEncoderViT(64, embed_dim=32, depth=1, num_heads=1, out_chans=32),
        parts.PromptEncoder(32, (4, 4), (64, 64), 4),
        parts.MaskDecoder(transformer_dim=32, transformer=parts.TwoWayTransformer(1, 32, 1, 32)),
    )
    keep_all = {"pred_iou_thresh": 0, "stability_score_thresh": 0, "box_nms_thresh": 1}
    generator = sam.SamAutomaticMaskGenerator(model, 2, output_mode=output_mode, **keep_all)
    records = generator.generate(
        np.random.default_rng(0).integers(255, size=(48, 64, 3), dtype="u1")
    )
    ours = D.from_sam(records)
    records.sort(key=lambda record: -record["area"])
    assert len(ours) == 12
    assert ours.mask_area.tolist() == [record["area"] for record in records]
    xywh = bw.convert_boxes(ours.xyxy, "xyxy", "xywh")
    assert (xywh - [0, 0, 1, 1]).tolist() == [record["bbox"] for record in records]


@pytest.fixture
def responses(import_alone, monkeypatch):
    for name in ("segmentation_entities", "inference_response_entities"):
        module = import_alone(f"roboflow_workflows.core_steps.common.{name}")
        monkeypatch.setitem(
            sys.modules, f"inference.core.workflows.core_steps.common.{name}", module
        )
    return import_alone("inference.core.entities.responses.inference")


def predictions(found):
    boxes = bw.convert_boxes(found.xyxy, "xyxy", "cxcywh").tolist()
    return [
        {
            "x": x,
            "y": y,
            "width": w,
            "height": h,
            "class": "pit",
            "class_id": i,
            "confidence": score,
        }
        for (x, y, w, h), (_, score, i, _) in zip(boxes, found, strict=True)
    ]


def test_inferences_detections(found, responses):
    response = responses.ObjectDetectionInferenceResponse(
        image={"width": 200, "height": 80}, predictions=predictions(found)
    )
    assert D.from_inference(response) == found
    assert D.from_inference(response.model_dump(by_alias=True)) == found


def test_inferences_masks_on_a_smaller_grid(responses):
    masked = D(FOUND.xyxy, FOUND.class_id, FOUND.confidence, mask=MASKS)
    small = masked.scale(0.5)
    first, second = predictions(small)
    first["rle"] = small.mask.to_coco_rle()[0]
    second["points"] = [{"x": x, "y": y} for x, y in [(0, 0), (25, 0), (25, 20), (0, 20)]]
    response = responses.InstanceSegmentationInferenceResponse(
        image={"width": 100, "height": 40},
        original_image={"width": 200, "height": 80},
        mask_metadata={"width": 100, "height": 40, "scale_x": 2, "scale_y": 2},
        predictions=[first, second],
    )
    assert D.from_inference(response) == masked


def test_inferences_classifier_and_stub_are_refused(responses):
    unsure = responses.ClassificationInferenceResponse(
        image={"width": 200, "height": 80}, predictions=[], top="", confidence=0
    )
    stub = responses.StubResponse(is_stub=True, model_id="plates/0", task_type="object-detection")
    for response, message in [(unsure, "classifier"), (stub, "stub")]:
        with pytest.raises(ValueError, match=message):
            D.from_inference(response)
