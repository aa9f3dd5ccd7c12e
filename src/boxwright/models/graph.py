"""What only an ONNX file's graph can tell: its other files, built-in cuts, and quantising."""

import mmap
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from boxwright.errors import FileError
from boxwright.extras import require

# Scores in larger steps than this cannot be held against a threshold.
COARSEST_SCORE_STEP = 0.05
QUANTISING_CURE = "Quantise it again, and leave the nodes that join boxes and scores as floats"

# A file that has none of these words has nothing to tell, and is not parsed.
_TELLING_WORDS = (b"location", b"NonMaxSuppression", b"QuantizeLinear", b"DequantizeLinear")
_SIGMOIDS = ("Sigmoid", "QLinearSigmoid")
# Operators that move the values of their first input about, and do not change them.
MOVES = frozenset(
    "Identity Cast Transpose Reshape Flatten Squeeze Unsqueeze Slice Split Gather".split()
)
_KEEPS_LIST = frozenset({"Identity", "Cast", "Reshape", "Unsqueeze"})
_JOINS = frozenset({"Concat", "QLinearConcat"})
# The second input of each of these is the step between the values that it can give.
_QUANTISERS = frozenset({"QuantizeLinear", "DequantizeLinear", "QLinearConcat"})


@dataclass(frozen=True)
class GraphFacts:
    """The facts about one model's graph.

    Attributes:
        data_files: the files beside the model that hold its weights.
        score_cut: the graph drops the boxes that score under this.
        nms_iou: the threshold of an NMS inside the graph.
        is_quantised: some of its values are integers that stand for floats.
        score_step: the largest step in which the results of a sigmoid are passed on.
        output_step: the step in which all values of the first output come.
    """

    data_files: tuple[Path, ...] = ()
    score_cut: float | None = None
    nms_iou: float | None = None
    is_quantised: bool = False
    score_step: float = 0
    output_step: float = 0


def read_graph_facts(file: Path) -> GraphFacts:
    """Read the facts of a file that ONNX Runtime has accepted."""
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if all(data.find(word) < 0 for word in _TELLING_WORDS):
            return GraphFacts()
    graph = Graph(file)
    suppressions = [node for node in graph.nodes if node.op_type == "NonMaxSuppression"]
    ious = [iou for node in suppressions if (iou := graph.number(node, 3)) is not None]
    return GraphFacts(
        data_files=tuple(file.parent / name for name in sorted(set(graph.data_file_names()))),
        score_cut=max(_score_cuts(graph, suppressions), default=None),
        nms_iou=min(ious, default=None),
        is_quantised=any(node.op_type in _QUANTISERS for node in graph.nodes),
        score_step=max(_score_steps(graph), default=0),
        output_step=_output_step(graph),
    )


class Graph:
    """The nodes of a model, with those of its subgraphs and functions, and how they connect."""

    def __init__(self, file: Path) -> None:
        self._onnx = require("onnx", "detect")
        self._folder = file.parent
        try:
            model = self._onnx.load(str(file), format="protobuf", load_external_data=False)
        except Exception as error:  # The parser's errors are protobuf's, not onnx's.
            raise FileError(file, f"cannot be parsed ({error})", "Export it again") from error
        self.first_output: str = model.graph.output[0].name
        weights = {tensor.name for tensor in model.graph.initializer}
        self.input_names = [entry.name for entry in model.graph.input if entry.name not in weights]
        self.nodes: list[Any] = []
        self._tensors: list[Any] = []
        self._constants: dict[str, Any] = {}
        self._add_graph(model.graph)
        for function in model.functions:
            self._add_nodes(function.node)
        self.maker_of = {name: node for node in self.nodes for name in node.output if name}
        self.users_of = defaultdict(list)
        for node in self.nodes:
            for name in node.input:
                self.users_of[name].append(node)

    def _add_graph(self, graph: Any) -> None:
        self._constants |= {tensor.name: tensor for tensor in graph.initializer}
        self._tensors += graph.initializer
        for sparse in graph.sparse_initializer:
            self._tensors += [sparse.values, sparse.indices]
        self._add_nodes(graph.node)

    def _add_nodes(self, nodes: Any) -> None:
        for node in nodes:
            self.nodes.append(node)
            for attribute in node.attribute:
                if attribute.HasField("t"):
                    self._tensors.append(attribute.t)
                    if node.op_type == "Constant":
                        self._constants[node.output[0]] = attribute.t
                elif attribute.HasField("g"):
                    self._add_graph(attribute.g)

    def data_file_names(self) -> Iterator[str]:
        """Yield the name of the file of each tensor that is stored outside the model."""
        for tensor in self._tensors:
            if tensor.data_location == self._onnx.TensorProto.EXTERNAL:
                yield from (
                    entry.value for entry in tensor.external_data if entry.key == "location"
                )

    def number(self, node: Any, place: int) -> float | None:
        """Look up a node's input. The result is None unless that is one constant number."""
        name = node.input[place] if place < len(node.input) else ""
        for _ in self.nodes:  # No path is longer than this.
            if name not in self.maker_of or self.maker_of[name].op_type not in MOVES:
                break
            name = self.maker_of[name].input[0]
        tensor = self._constants.get(name)
        if tensor is None or any(side != 1 for side in tensor.dims):
            return None
        value = self._onnx.numpy_helper.to_array(tensor, str(self._folder)).item()
        return float(f"{value:.6g}")  # The float32 nearest to 0.4 means 0.4.

    def numbers(self, name: str) -> list[float]:
        """Look up a constant list of numbers, such as a size. It is empty for any other value."""
        for _ in self.nodes:  # No path is longer than this.
            if name not in self.maker_of or self.maker_of[name].op_type not in _KEEPS_LIST:
                break
            name = self.maker_of[name].input[0]
        tensor = self._constants.get(name)
        if tensor is None or len(tensor.dims) > 1:
            return []
        return list(self._onnx.numpy_helper.to_array(tensor, str(self._folder)).ravel().tolist())

    def ancestors(self, nodes: list[Any]) -> Iterator[Any]:
        """Yield the nodes that these depend on."""
        pending = [name for node in nodes for name in node.input]
        seen = set()
        while pending:
            name = pending.pop()
            if name not in seen and name in self.maker_of:
                seen.add(name)
                yield self.maker_of[name]
                pending += self.maker_of[name].input


def _score_cuts(graph: Graph, suppressions: list[Any]) -> Iterator[float]:
    """An NMS may have a score threshold of its own, or be fed by a comparison with one."""
    cuts = [graph.number(node, 4) for node in suppressions]
    for node in graph.ancestors(suppressions):
        if node.op_type in ("Greater", "GreaterOrEqual"):
            cuts.append(graph.number(node, 1))
        elif node.op_type in ("Less", "LessOrEqual"):
            cuts.append(graph.number(node, 0))
    return (cut for cut in cuts if cut is not None and 0 < cut < 1)


def _score_steps(graph: Graph) -> Iterator[float]:
    """Follow the results of every sigmoid while they are only moved, joined or quantised."""
    pending = [name for node in graph.nodes if node.op_type in _SIGMOIDS for name in node.output]
    seen = set()
    while pending:
        name = pending.pop()
        if name in seen:
            continue
        seen.add(name)
        for node in graph.users_of[name]:
            if node.op_type in _QUANTISERS:
                yield graph.number(node, 1) or 0
            if node.op_type in MOVES | _JOINS | _QUANTISERS:
                pending += node.output


def _output_step(graph: Graph) -> float:
    node = graph.maker_of.get(graph.first_output)
    for _ in graph.nodes:  # No path is longer than this.
        if node is None or node.op_type not in MOVES:
            break
        node = graph.maker_of.get(node.input[0])
    if node is None or node.op_type != "DequantizeLinear":
        return 0
    return graph.number(node, 1) or 0
