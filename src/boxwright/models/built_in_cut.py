"""A score cut inside a model, which no lower threshold can undo."""

import warnings
from collections.abc import Mapping

from boxwright.errors import BoxwrightWarning
from boxwright.models.graph import GraphFacts
from boxwright.models.metadata import export_argument

# What Ultralytics cuts at under `nms=True`, unless the export was given `conf`.
_ULTRALYTICS_CUT = 0.25


def built_in_cut(graph: GraphFacts, metadata: Mapping[str, str]) -> float | None:
    """Find the score under which the model itself drops boxes. The graph knows best."""
    if graph.score_cut is not None or graph.nms_iou is not None:
        return graph.score_cut
    if not export_argument(metadata, "nms"):
        return None
    stated = export_argument(metadata, "conf")
    return stated if isinstance(stated, float) and 0 < stated < 1 else _ULTRALYTICS_CUT


def warn_if_under_cut(threshold: float, cut: float | None) -> None:
    """Warn if scores are asked for that the model never gives."""
    if cut is not None and threshold < cut:
        message = (
            f"The model drops scores under {cut:g} inside its graph, so a threshold of "
            f"{threshold:g} acts as {cut:g}, and fainter defects pass. Export it without NMS, "
            "or with a lower confidence."
        )
        warnings.warn(message, BoxwrightWarning, stacklevel=3)
