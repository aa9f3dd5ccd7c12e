"""pycocotools, which is the evaluation kernels' twin."""

import contextlib
import io
import warnings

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
