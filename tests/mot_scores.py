"""HOTA and IDF1 from TrackEval's own metric classes."""

import numpy as np
from trackeval.metrics import HOTA, Identity

import boxwright as bw


def scores(truth_file, tracks_file):
    tables = [np.loadtxt(file, delimiter=",", ndmin=2) for file in (truth_file, tracks_file)]
    frames = range(1, int(tables[0][:, 0].max()) + 1)
    data, boxes = {"num_timesteps": len(frames)}, []
    for side, table in zip(("gt", "tracker"), tables, strict=True):
        distinct, ids = np.unique(table[:, 1], return_inverse=True)
        data |= {f"num_{side}_ids": len(distinct), f"num_{side}_dets": len(table)}
        data[f"{side}_ids"] = [ids[table[:, 0] == frame] for frame in frames]
        boxes.append(
            [bw.convert_boxes(table[table[:, 0] == f, 2:6], "xywh", "xyxy") for f in frames]
        )
    data["similarity_scores"] = list(map(bw.box_iou, *boxes))
    identity = Identity({"PRINT_CONFIG": False}).eval_sequence(data)
    return HOTA().eval_sequence(data)["HOTA"].mean(), identity["IDF1"]
