"""What an ONNX file's graph and metadata tell about a model, beyond its inputs and outputs."""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from boxwright.datasets.files.folders import MAX_CLASSES
from boxwright.errors import FileError
from boxwright.extras import require

# Scores in larger steps than this cannot be held against a threshold.
COARSEST_SCORE_STEP = 0.05
QUANTISING_CURE = "Quantise it again, and leave the nodes that join boxes and scores as floats"

# What Ultralytics cuts at under `nms=True`, unless the export was given `conf`.
_ULTRALYTICS_CUT = 0.25

# A detector whose file has none of these operators has no `GraphFacts`, and need not be parsed.
TELLING_OPERATORS = (b"NonMaxSuppression", b"TopK", b"Greater", b"Less", b"uantizeLinear")
_SIGMOIDS = ("Sigmoid", "QLinearSigmoid")
# Operators that move the values of their first input about, and do not change them.
_MOVES = frozenset(
    "Identity Cast Transpose Reshape Flatten Squeeze Unsqueeze Slice Split Gather".split()
)
# These pass scores on as scores: they choose among them, or weigh them by an objectness.
_KEEPS_SCORES = _MOVES | {"Concat", "ReduceMax", "Max", "TopK", "GatherND", "GatherElements", "Mul"}
# Which input of a comparison is the limit, if the result says that a value is high enough.
_LIMIT_OF = {"Greater": 1, "GreaterOrEqual": 1, "Less": 0, "LessOrEqual": 0}
_KEEPS_LIST = frozenset({"Identity", "Cast", "Reshape", "Unsqueeze"})
_JOINS = frozenset({"Concat", "QLinearConcat"})
# The second input of each of these is the step between the values that it can give.
_QUANTISERS = frozenset({"QuantizeLinear", "DequantizeLinear", "QLinearConcat"})

# These leave a probability a probability, and a logit a logit.
_KEEPS_SCALE = _MOVES | {"Resize", "Upsample", "QuantizeLinear", "DequantizeLinear"}
_LAYERS = frozenset(
    "Conv ConvInteger QLinearConv FusedConv Gemm MatMul MatMulInteger QLinearMatMul Einsum".split()
)
_FILTERS = _LAYERS | {"ConvTranspose", "AveragePool", "MaxPool"}
_SPATIAL_AXES = (2, 3, -1, -2)

# Our own exports say how images are brought to the input's size, and which NMS Darknet would use.
RESIZE_KEY = "boxwright_resize"
NMS_EXPONENT_KEY = "boxwright_nms_exponent"

_LONGEST_VALUE = 5_000_000
# A protobuf message cannot be larger.
LARGEST_MODEL = 2**31 - 1

# The operators of any other domain come from a library of their own.
_PLAIN_DOMAINS = frozenset({"", "ai.onnx", "ai.onnx.ml", "com.microsoft", "com.microsoft.nchwc"})
# These hold a compiled engine or name its file, or call into Python.
_RUNS_CODE = frozenset({"EPContext", "Snpe", "PythonOp", "PythonOpGrad", "ATen"})
# ONNX Runtime can be set to take its options from here, among them a profile to write.
_RUNTIME_CONFIG_KEY = "ort_config"


@dataclass(frozen=True)
class GraphFacts:
    """The ways in which a model's own graph drops boxes or coarsens scores.

    Attributes:
        score_cut: it drops the boxes that score under this.
        nms_iou: the threshold of an NMS inside it.
        nms_limit: the most boxes of one class that this NMS keeps.
        keeps_best_rows: it has an NMS or a top-k, so a table of boxes can overflow.
        is_quantised: some of its values are integers that stand for floats.
        score_step: the largest step in which the results of a sigmoid are passed on.
        output_step: the step in which all values of the first output come.
    """

    score_cut: float | None = None
    nms_iou: float | None = None
    nms_limit: float | None = None
    keeps_best_rows: bool = False
    is_quantised: bool = False
    score_step: float = 0
    output_step: float = 0

    @classmethod
    def of(cls, graph: "Graph") -> Self:
        """Read them from a graph."""
        suppressions = [node for node in graph.nodes if node.op_type == "NonMaxSuppression"]
        limits, ious = (
            [number for node in suppressions if (number := graph.number(node, place)) is not None]
            for place in (2, 3)
        )
        return cls(
            score_cut=max(_score_cuts(graph, suppressions), default=None),
            nms_iou=min(ious, default=None),
            nms_limit=min(limits, default=None),
            keeps_best_rows=bool(suppressions) or any(n.op_type == "TopK" for n in graph.nodes),
            is_quantised=any(node.op_type in _QUANTISERS for node in graph.nodes),
            score_step=max(_score_steps(graph), default=0),
            output_step=_output_step(graph),
        )

    def built_in_cut(self, metadata: Mapping[str, str]) -> float | None:
        """Find the score under which the model drops boxes. The graph comes before metadata."""
        if self.score_cut is not None or self.nms_iou is not None:
            return self.score_cut
        if not export_argument(metadata, "nms"):
            return None
        stated = export_argument(metadata, "conf")
        return stated if isinstance(stated, float) and 0 < stated < 1 else _ULTRALYTICS_CUT


class Graph:
    """The nodes of a model, with those of its subgraphs and functions, and how they connect."""

    def __init__(self, file: Path, content: bytes) -> None:
        self._onnx = require("onnx", "detect")
        try:
            self._model = model = self._onnx.load_model_from_string(content)
            self.first_output: str = model.graph.output[0].name
        except Exception as error:  # The parser's errors are protobuf's, not onnx's.
            raise FileError(file, f"cannot be loaded ({error})", "Export it again") from error
        self._is_in_runtimes_format = content[4:8] == b"ORTM"
        weights = {tensor.name for tensor in model.graph.initializer}
        self.input_names = [entry.name for entry in model.graph.input if entry.name not in weights]
        self.nodes: list[Any] = []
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
        self._add_nodes(graph.node)

    def _add_nodes(self, nodes: Any) -> None:
        for node in nodes:
            self.nodes.append(node)
            for attribute in node.attribute:
                if attribute.HasField("t") and node.op_type == "Constant":
                    self._constants[node.output[0]] = attribute.t
                elif attribute.HasField("g"):
                    self._add_graph(attribute.g)

    def data_file_names(self) -> list[str]:
        """List the files that hold tensors outside the model, in order of their names."""
        return sorted({place.get("location", "") for _, place in self._external_tensors()})

    def embed(self, data_files: Mapping[str, bytes]) -> None:
        """Copy the tensors in from those files. Raise a `ValueError` if one is not all there."""
        room = LARGEST_MODEL
        for tensor, place in self._external_tensors():
            content = data_files[place.get("location", "")]
            start = int(place.get("offset", 0))
            end = start + int(place["length"]) if "length" in place else len(content)
            if not 0 <= start <= end <= len(content):
                raise ValueError(f"{place['location']} is too short")
            room -= end - start
            if room < 0:
                raise ValueError("its tensors have over 2 GB")
            tensor.raw_data = content[start:end]
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")

    def _external_tensors(self) -> Iterator[tuple[Any, dict[str, str]]]:
        for tensor in self._everywhere(self._onnx.TensorProto):
            if tensor.data_location == self._onnx.TensorProto.EXTERNAL:
                yield tensor, {entry.key: entry.value for entry in tensor.external_data}

    def _everywhere(self, kind: Any) -> Iterator[Any]:
        """Every message of a kind, wherever it lies: in attributes, functions and training too."""
        pending = [self._model]
        while pending:
            message = pending.pop()
            if isinstance(message, kind):
                yield message
            if not isinstance(message, self._onnx.TensorProto):  # Listing would copy its weights.
                for field, value in message.ListFields():
                    if field.message_type is not None:
                        pending += [value] if hasattr(value, "ListFields") else value

    def code_or_setting(self) -> str | None:
        """Name what the runtime would take for more than arithmetic, if there is any."""
        if self._is_in_runtimes_format:
            return "ONNX Runtime's own format"
        if any(entry.key == _RUNTIME_CONFIG_KEY for entry in self._model.metadata_props):
            return f"{_RUNTIME_CONFIG_KEY} in its metadata"
        functions = {(function.domain, function.name) for function in self._model.functions}
        for node in self._everywhere(self._onnx.NodeProto):
            is_known = node.domain in _PLAIN_DOMAINS or (node.domain, node.op_type) in functions
            if node.op_type in _RUNS_CODE or not is_known:
                return f"the operator {node.op_type!r} of {node.domain or 'ai.onnx'!r}"
        return None

    def serialised(self, more_outputs: Sequence[str] = ()) -> bytes:
        """Give the model as a file's content. `more_outputs` are inner values to be given too."""
        outputs = self._model.graph.output
        count = len(outputs)
        for name in sorted(set(more_outputs) - {output.name for output in outputs}):
            outputs.add(name=name)
        content: bytes = self._model.SerializeToString()
        del outputs[count:]
        return content

    def number(self, node: Any, place: int) -> float | None:
        """Look up a node's input. The result is None unless that is one constant number."""
        name = node.input[place] if place < len(node.input) else ""
        for _ in self.nodes:  # No path is longer than this.
            if name not in self.maker_of or self.maker_of[name].op_type not in _MOVES:
                break
            name = self.maker_of[name].input[0]
        tensor = self._constants.get(name)
        if tensor is None or any(side != 1 for side in tensor.dims):
            return None
        value = self._onnx.numpy_helper.to_array(tensor).item()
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
        return list(self._onnx.numpy_helper.to_array(tensor).ravel().tolist())

    def makers(self, names: Iterable[str], through: Callable[[str], bool]) -> Iterator[Any]:
        """Yield the nodes that these values come from, going back `through` certain operators."""
        pending = list(names)
        seen = set()
        while pending:
            name = pending.pop()
            if name not in seen and name in self.maker_of:
                seen.add(name)
                node = self.maker_of[name]
                yield node
                if through(node.op_type):
                    pending += node.input


def _score_cuts(graph: Graph, suppressions: list[Any]) -> Iterator[float]:
    """An NMS may have a score threshold of its own. Other cuts are comparisons with a constant."""
    cuts = [graph.number(node, 4) for node in suppressions]
    inputs = [name for node in suppressions for name in node.input]
    before_nms = {name for node in graph.makers(inputs, lambda _: True) for name in node.output}
    for node in graph.nodes:
        if node.op_type not in _LIMIT_OF:
            continue
        if node.output[0] in before_nms:
            cuts.append(graph.number(node, _LIMIT_OF[node.op_type]))
        for value, limit in ((0, 1), (1, 0)):
            if _is_score(graph, node.input[value]) or _masks_itself(graph, node, node.input[value]):
                cuts.append(graph.number(node, limit))
    return (cut for cut in cuts if cut is not None and 0 < cut < 1)


def _is_score(graph: Graph, name: str) -> bool:
    makers = graph.makers([name], lambda operator: operator in _KEEPS_SCORES)
    return any(node.op_type in (*_SIGMOIDS, "Softmax") for node in makers)


def _masks_itself(graph: Graph, comparison: Any, name: str) -> bool:
    """Whether a value is wiped out by its own comparison, as in `score * (score > limit)`."""
    for user in graph.users_of[name]:
        if user.op_type in ("Mul", "Where"):
            makers = graph.makers(user.input, lambda operator: operator in _MOVES)
            if any(node.output[0] == comparison.output[0] for node in makers):
                return True
    return False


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
            if node.op_type in _MOVES | _JOINS | _QUANTISERS:
                pending += node.output


def _output_step(graph: Graph) -> float:
    node = graph.maker_of.get(graph.first_output)
    for _ in graph.nodes:  # No path is longer than this.
        if node is None or node.op_type not in _MOVES:
            break
        node = graph.maker_of.get(node.input[0])
    if node is None or node.op_type != "DequantizeLinear":
        return 0
    return graph.number(node, 1) or 0


class GraphEnds:
    """What a graph does to the image before its first layer, and to its scores after the last."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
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
        pixels = {name for node in self._before_layers for name in node.output}
        return any(n.op_type == "Sub" and n.input[1] not in pixels for n in self._before_layers)

    def paddings_of(self, outputs: Iterable[str]) -> list[tuple[str, str]]:
        """Name the input and the result of each step that pads a map after its last filter."""
        makers = self._graph.makers(outputs, lambda op: op not in _FILTERS | {"Shape"})
        before_layers = {name for node in self._before_layers for name in node.output}
        pads = [(node.input[0], node.output[0]) for node in makers if node.op_type == "Pad"]
        return [pad for pad in pads if pad[1] not in before_layers]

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
        makers = self._graph.makers([name], lambda _: True)
        return name not in pixels and any(node.op_type in _LAYERS for node in makers)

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


def literal(metadata: Mapping[str, str], key: str) -> Any:
    """Parse a value that was written with Python's `str()`. It is never run."""
    try:
        return ast.literal_eval(metadata.get(key, "None")[:_LONGEST_VALUE])
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def export_argument(metadata: Mapping[str, str], name: str) -> Any:
    """Look up one argument of Ultralytics' `export`. None means that it is not on record."""
    arguments = literal(metadata, "args")
    return arguments.get(name) if isinstance(arguments, dict) else None


def names_in(metadata: Mapping[str, str]) -> list[str]:
    """List the class names that a model carries, if any."""
    names = literal(metadata, "names")
    if isinstance(names, dict) and all(isinstance(i, int) and 0 <= i < MAX_CLASSES for i in names):
        names = [names.get(i, f"class_{i}") for i in range(max(names, default=-1) + 1)]
    return [str(name) for name in names] if isinstance(names, list) else []
