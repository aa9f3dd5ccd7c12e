"""pycocotools, which is the evaluation kernels' twin."""

import contextlib
import io
import json
import warnings

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval


def twelve_figures(truth, results, kind="bbox"):
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        index = COCO(str(truth))
        run = COCOeval(index, index.loadRes(str(results)), kind)
        run.evaluate()
        run.accumulate()
        run.summarize()
    return run.stats


def box_records(text):
    """A JSON list of boxes as rows of nine numbers, with NaN for what is absent."""
    rows = [
        [r["image_id"], r["category_id"], *r.get("bbox", [np.nan] * 4)]
        + [r.get(key, np.nan) for key in ("score", "area", "iscrowd")]
        for r in json.loads(text)
    ]
    return np.array(rows, float).reshape(-1, 9)
