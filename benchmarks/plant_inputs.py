"""A video, a large frame and a network, made from the PCB boards and their trained detector."""

import av
import cv2
import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks.resources import DATA

BOARD = 640
FRAME_WH = (5472, 3648)
VIDEO_WH = (1920, 1080)
VIDEO_FRAMES = 100


def _boards(count):
    files = sorted((DATA / "pcb").rglob("*_test.jpg"))[:count]
    return [cv2.imread(str(file)) for file in files]


def large_frame():
    """Twenty megapixels of defective boards, side by side."""
    across, down = (-(-side // BOARD) for side in FRAME_WH)
    boards = _boards(across * down)
    rows = [np.hstack(boards[row * across : (row + 1) * across]) for row in range(down)]
    return np.ascontiguousarray(np.vstack(rows)[: FRAME_WH[1], : FRAME_WH[0]])


def write_video(path):
    """Boards that fill the width pass by, under sensor noise: H.264 at 8 Mbit/s and 25 fps."""
    width, height = VIDEO_WH
    belt = np.vstack([cv2.resize(board, (width, width)) for board in _boards(2)]) // 4 * 3 + 20
    noise = np.random.default_rng(0).integers(8, size=(height + VIDEO_FRAMES, width, 1))
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, {"preset": "veryfast"})
        stream.width, stream.height, stream.bit_rate = width, height, 8_000_000
        for number in range(VIDEO_FRAMES):
            pixels = belt[20 * number :][:height] + noise[number:][:height].astype(np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
    return path


def write_pcb_as_yolov8(path):
    """The trained network with a colour input and YOLOv8's output, so that the peers can run it."""
    model = onnx.load(DATA / "pcb-model/pcb.onnx")
    graph = model.graph
    grey, table = graph.input.pop().name, graph.output.pop().name
    constants = {"sides": np.array([4, 1, 6]), "luma": np.full((1, 3, 1, 1), 1 / 3, np.float32)}
    graph.initializer.extend(numpy_helper.from_array(a, name) for name, a in constants.items())
    graph.node.insert(0, helper.make_node("Conv", ["colour", "luma"], [grey]))
    graph.node.extend(
        [
            helper.make_node("Transpose", [table], ["columns"], perm=[0, 2, 1]),
            helper.make_node("Split", ["columns", "sides"], ["box", "sure", "share"], axis=1),
            helper.make_node("Mul", ["sure", "share"], ["score"]),
            helper.make_node("Concat", ["box", "score"], ["predictions"], axis=1),
        ]
    )
    floats = onnx.TensorProto.FLOAT
    graph.input.append(helper.make_tensor_value_info("colour", floats, (1, 3, BOARD, BOARD)))
    graph.output.append(helper.make_tensor_value_info("predictions", floats, (1, 10, 19200)))
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    metadata |= {"task": "detect", "head": "Detect", "batch": "1", "imgsz": str([BOARD, BOARD])}
    helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path
