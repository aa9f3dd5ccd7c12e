"""What a graph does to the image before its first layer, and to its scores after the last."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from boxwright.models.graph import MOVES, Graph

# These leave a probability a probability, and a logit a logit.
_KEEPS_SCALE = MOVES | {"Resize", "Upsample", "QuantizeLinear", "DequantizeLinear"}
_LAYERS = frozenset(
    "Conv ConvInteger QLinearConv FusedConv Gemm MatMul MatMulInteger QLinearMatMul Einsum".split()
)
_SPATIAL_AXES = (2, 3, -1, -2)


class GraphEnds:
    """The two ends of one ONNX file's graph."""

    def __init__(self, file: Path) -> None:
        self._graph = Graph(file)
        self._before_layers = list(self._nodes_before_layers())

    @property
    def resizes_to(self) -> tuple[int, int] | None:
        """The width and height that the graph itself brings the image to, if it does."""
        for node in self._before_layers:
            if node.op_type == "Resize" and len(node.input) == 4:
                name = node.input[3]
                maker = self._graph.maker_of.get(name)
                if maker is not None and maker.op_type == "Concat":
                    name = maker.input[-1]  # The batch and the channels come from the input.
                if len(sides := self._graph.numbers(name)) >= 2:
                    return int(sides[-1]), int(sides[-2])
        return None

    @property
    def crops(self) -> bool:
        """Whether it cuts rows or columns off the image."""
        return any(map(self._is_crop, self._before_layers))

    @property
    def subtracts_mean(self) -> bool:
        """Whether it normalises the pixels by itself."""
        return any(node.op_type == "Sub" for node in self._before_layers)

    def last_step(self, output: str) -> str:
        """Name the operator that last changes an output's values, such as Softmax or Conv."""
        node = self._last_node(output)
        return "" if node is None else str(node.op_type)

    def is_clamped(self, output: str) -> bool:
        """Whether the last step holds an output's values to the range of 0 to 1."""
        node = self._last_node(output)
        if node is None or node.op_type not in ("Clip", "Min", "Max"):
            return False
        limits = {self._graph.number(node, place) for place in range(1, len(node.input))}
        return bool(limits) and limits <= {0, 1}

    def compared_with(self, output: str) -> float | None:
        """The number that an output of flags comes from a comparison with."""
        node = self._last_node(output)
        if node is None or node.op_type not in ("Greater", "GreaterOrEqual"):
            return None
        return self._graph.number(node, 1)

    def _last_node(self, name: str) -> Any:
        graph = self._graph
        for _ in graph.nodes:  # No path is longer than this.
            node = graph.maker_of.get(name)
            if node is None:
                break
            if node.op_type in _KEEPS_SCALE:
                name = node.input[0]
            elif node.op_type == "Where" and (choice := graph.number(node, 0)) is not None:
                name = node.input[1 if choice else 2]
            else:
                return node
        return None

    def _nodes_before_layers(self) -> Iterator[Any]:
        """A graph lists its nodes in an order in which they can be run."""
        pixels = set(self._graph.input_names)
        for node in self._graph.nodes:
            if pixels.intersection(node.input) and node.op_type not in _LAYERS | {"Shape"}:
                is_after_layer = any(self._is_feature(name, pixels) for name in node.input)
                if not is_after_layer:
                    pixels.update(node.output)
                    yield node

    def _is_feature(self, name: str, pixels: set[str]) -> bool:
        """Whether a value comes from a layer, as where a late step takes in the image again."""
        maker = self._graph.maker_of.get(name)
        if name in pixels or maker is None:
            return False
        return any(node.op_type in _LAYERS for node in [maker, *self._graph.ancestors([maker])])

    def _is_crop(self, node: Any) -> bool:
        if node.op_type == "CenterCropPad":
            return True
        if node.op_type == "Pad" and len(node.input) > 1:
            return any(side < 0 for side in self._graph.numbers(node.input[1]))
        if node.op_type != "Slice" or len(node.input) < 3:
            return False
        given = dict(zip(("starts", "ends", "axes", "steps"), node.input[1:], strict=False))
        starts, axes, steps = (
            self._graph.numbers(given.get(key, "")) for key in ("starts", "axes", "steps")
        )
        for place, axis in enumerate(axes or range(len(starts))):
            takes_every_pixel = not steps or steps[place] == 1
            # A start that is no constant is worked out from the size, as a centre's is.
            if axis in _SPATIAL_AXES and takes_every_pixel and (not starts or starts[place] != 0):
                return True
        return False
