"""The methods of `Detections` that convert from and to other libraries' results."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from boxwright.arrays import (
    Array,
)
from boxwright.detections.adapters import (
    exchange,
    maps,
    other_frameworks,
    pytorch,
    roboflow,
    ultralytics,
)
from boxwright.detections.adapters.reading import Columns, Names
from boxwright.detections.bounding_box import BoundingBox
from boxwright.errors import MissingDependencyError, MissingFieldError


class Conversions:
    """One thin method for each module of `adapters/`. Only `Detections` derives from this."""

    xyxy: Array
    class_id: Array | None
    confidence: Array | None
    data: dict[str, Array]

    @classmethod
    def _of(cls, columns: Columns) -> Self:
        return cls(**columns)

    @classmethod
    def from_yolov5(cls, yolov5_results: Any) -> Self:
        """Convert a YOLOv5 result for one image. For a batch, pass each of its `tolist()`."""
        return cls._of(ultralytics.yolov5_columns(yolov5_results))

    @classmethod
    def from_yolov8(cls, yolov8_results: Any) -> Self:
        """Convert one Ultralytics `Results`. This is the same as `from_ultralytics`."""
        return cls._of(ultralytics.results_columns(yolov8_results))

    @classmethod
    def from_ultralytics(cls, ultralytics_results: Any) -> Self:
        """Convert one Ultralytics `Results`, such as `model(image)[0]`.

        Class names, track ids and corners come along, and so do masks, with the letterbox undone.
        """
        return cls.from_yolov8(ultralytics_results)

    @classmethod
    def from_transformers(
        cls, transformers_results: Mapping[str, Any], id2label: Mapping[int, str] | None = None
    ) -> Self:
        """Convert one image's result from Hugging Face Transformers.

        Args:
            transformers_results: one item of what the processor's `post_process_...` method
                returns.
            id2label: the class names by id, such as `model.config.id2label`.
        """
        return cls._of(pytorch.transformers_columns(transformers_results, id2label))

    @classmethod
    def from_detectron2(cls, detectron2_results: Mapping[str, Any]) -> Self:
        """Convert what a Detectron2 predictor returns for one image."""
        return cls._of(pytorch.detectron2_columns(detectron2_results))

    @classmethod
    def from_roboflow(cls, roboflow_result: Mapping[str, Any], class_list: Sequence[str]) -> Self:
        """Convert Roboflow's JSON for one image. A class's id is its place in `class_list`."""
        return cls._of(roboflow.columns(roboflow_result, class_list))

    @classmethod
    def from_inference(cls, roboflow_result: Any) -> Self:
        """Convert one image's result from Roboflow's `inference`, as an object or as JSON."""
        return cls._of(roboflow.inference_columns(roboflow_result))

    @classmethod
    def from_torchvision(
        cls, torchvision_result: Mapping[str, Any], class_names: Names | None = None
    ) -> Self:
        """Convert one image's result from a torchvision detector.

        Args:
            torchvision_result: one image's dict, such as `model([image])[0]`.
            class_names: the class names by id. Ids are kept, so a list begins with the background.

        Examples:
            >>> result = {"boxes": [[0, 0, 8, 4]], "labels": [1], "scores": [0.9]}
            >>> found = bw.Detections.from_torchvision(result, ["background", "pit"])
            >>> found.data["class_name"].tolist()
            ['pit']
        """
        return cls._of(pytorch.torchvision_columns(torchvision_result, class_names))

    @classmethod
    def from_mmdetection(cls, mmdet_results: Any, class_names: Names | None = None) -> Self:
        """Convert one image's result from MMDetection.

        Args:
            mmdet_results: what `inference_detector(model, image)` returns, or one of
                `DetInferencer`'s predictions.
            class_names: the class names by id.
        """
        return cls._of(pytorch.mmdetection_columns(mmdet_results, class_names))

    @classmethod
    def from_paddledet(
        cls, paddledet_result: Mapping[str, Any], class_names: Names | None = None
    ) -> Self:
        """Convert one image's result from PaddleDetection, without its rows of padding.

        Args:
            paddledet_result: the dict from its trainer, or from a deployed predictor.
            class_names: the class names by id.
        """
        return cls._of(other_frameworks.paddledet_columns(paddledet_result, class_names))

    @classmethod
    def from_tensorflow(
        cls,
        tensorflow_results: Mapping[str, Any],
        resolution_wh: tuple[int, int],
        class_names: Names | None = None,
    ) -> Self:
        """Convert one image's result from TensorFlow's Object Detection API, without its padding.

        Args:
            tensorflow_results: the dict that the model returns.
            resolution_wh: the image's width and height, since the boxes are shares of those.
            class_names: the class names by id.

        Examples:
            >>> result = {
            ...     "detection_boxes": [[[0, 0.25, 0.5, 1]]],
            ...     "detection_classes": [[1.0]],
            ...     "detection_scores": [[0.9]],
            ... }
            >>> bw.Detections.from_tensorflow(result, (200, 100)).xyxy.tolist()
            [[50.0, 0.0, 200.0, 50.0]]
        """
        return cls._of(
            other_frameworks.tensorflow_columns(tensorflow_results, resolution_wh, class_names)
        )

    @classmethod
    def from_yolo_nas(cls, yolo_nas_results: Any) -> Self:
        """Convert one image's prediction from SuperGradients, such as `model.predict(image)`."""
        return cls._of(pytorch.yolo_nas_columns(yolo_nas_results))

    @classmethod
    def from_ncnn(cls, ncnn_results: Any, class_names: Names | None = None) -> Self:
        """Convert one image's result from a detector of ncnn's model zoo.

        Args:
            ncnn_results: the list of `Detect_Object`s.
            class_names: the class names by id.
        """
        return cls._of(other_frameworks.ncnn_columns(ncnn_results, class_names))

    @classmethod
    def from_sam(cls, sam_result: Sequence[Mapping[str, Any]]) -> Self:
        """Convert SAM's generated masks, largest first. `predicted_iou` becomes the confidence.

        Boxes enclose their masks, so they are a pixel larger than SAM's own. There are no classes.
        """
        return cls._of(pytorch.sam_columns(sam_result))

    @classmethod
    def from_coco_annotations(
        cls,
        coco_annotation: Iterable[Mapping[str, Any]],
        image_shape: tuple[int, int] | None = None,
    ) -> Self:
        """Convert one image's COCO annotations or results. Category ids are kept.

        Args:
            coco_annotation: the dicts of that image.
            image_shape: the image's (H, W). Polygons become masks only if this is given, because
                they do not say how large their image is.

        Examples:
            >>> annotations = [{"bbox": [10, 20, 30, 5], "category_id": 3}]
            >>> bw.Detections.from_coco_annotations(annotations).class_id.tolist()
            [3]
        """
        return cls._of(exchange.coco_columns(coco_annotation, image_shape))

    @classmethod
    def from_bounding_boxes(cls, objects: Iterable[Any]) -> Self:
        """Convert `BoundingBox` objects, or any objects or dicts with the same members.

        A member called `probability` can stand in for `confidence`.
        """
        return cls._of(exchange.bounding_boxes_columns(objects))

    @classmethod
    def from_supervision(cls, detections: Any) -> Self:
        """Convert a `supervision.Detections` of any version.

        Its `metadata` is left behind.
        """
        return cls._of(exchange.supervision_columns(detections))

    @classmethod
    def from_heatmap(
        cls,
        heatmap: Any,
        level: float = 0.5,
        *,
        confidence: float | None = None,
        image_shape: tuple[int, int] | None = None,
        class_name: str = "anomaly",
    ) -> Self:
        """Make a detection with a mask for each connected region of a heat map.

        Each region's confidence is its peak.

        Args:
            heatmap: (H, W) scores from 0 to 1, as an array or a tensor.
            level: the score at which outlines are drawn.
            confidence: the least peak kept, by default `level`. It never changes an outline.
            image_shape: the (H, W) of the image that the map covers, if that is not its own.
            class_name: what the regions are called. Their class id is 0.

        Examples:
            >>> bw.Detections.from_heatmap([[0, 0.6, 0.9, 0.1]], image_shape=(10, 40)).xyxy
            array([[10,  0, 30, 10]])
        """
        return cls._of(maps.heatmap_columns(heatmap, level, confidence, image_shape, class_name))

    @classmethod
    def from_semantic_map(
        cls,
        semantic_map: Any,
        class_names: Sequence[str] | None = None,
        *,
        background: int | Sequence[int] | None = 0,
        level: float = 0.5,
        confidence: float | None = None,
        image_shape: tuple[int, int] | None = None,
    ) -> Self:
        """Make a detection with a mask for each connected region of each class. Ids are kept.

        Args:
            semantic_map: (H, W) class ids, which score 1, or (classes, H, W) probabilities.
            class_names: by id, with the background among them.
            background: the id or ids that make no regions, or None.
            level: as in `from_heatmap`, for probabilities.
            confidence: as in `from_heatmap`.
            image_shape: as in `from_heatmap`.

        Examples:
            >>> bw.Detections.from_semantic_map([[2, 2, 0, 1]]).class_id
            array([2, 1])
        """
        given = semantic_map, class_names, background, level, confidence, image_shape
        return cls._of(maps.semantic_columns(*given))

    # Handing them on

    def to_bounding_boxes(self) -> list[BoundingBox]:
        """Return one `BoundingBox` for each row, with its corners rounded to whole pixels.

        Names and colours come from `data["class_name"]` and `data["color"]`. Without those, they
        follow from the class id. Halves round up, and a box with area keeps at least one pixel.
        """
        if not len(self.xyxy):
            return []
        if self.class_id is None:
            raise MissingFieldError("a BoundingBox needs a label_id, and class_id is None")
        return exchange.to_bounding_boxes(self.xyxy, self.class_id, self.confidence, self.data)

    def to_supervision(self) -> Any:
        """Convert to a `supervision.Detections`, with any corners in `data["xyxyxyxy"]`."""
        try:
            import supervision as sv
        except ImportError as error:
            raise MissingDependencyError("to_supervision needs: pip install supervision") from error
        return exchange.to_supervision(self, sv)
