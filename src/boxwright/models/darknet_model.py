"""Finding a Darknet model's files, and making one ONNX model of them."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from boxwright.darknet.names import read_names
from boxwright.darknet.network import Network, read_network
from boxwright.darknet.to_onnx import check_supported, read_weights, to_onnx
from boxwright.errors import FileError
from boxwright.models.graph import NMS_EXPONENT_KEY, RESIZE_KEY
from boxwright.storage.files import StrPath

Names = StrPath | Sequence[str] | None


def darknet_to_onnx(
    path: StrPath,
    weights: StrPath | None = None,
    *,
    names: Names = None,
    size_wh: tuple[int, int] | None = None,
) -> bytes:
    """A Darknet model as an ONNX file in YOLOv5's layout, with its names, resizing and NMS."""
    cfg, weights_file = darknet_files(Path(path), weights)
    network = read_network(cfg, size_wh)
    check_supported(network)
    classes, names_file = network.heads[0].classes, file_beside(cfg, ".names", alone=True)
    class_names = given_names(names) or given_names(names_file)
    if len(class_names) != classes:
        if names is not None or (names_file and names_file.stem == cfg.stem):
            raise FileError(
                cfg,
                f"has {classes} classes, and there are {len(class_names)} names",
                "Pass the right ones with `names`",
            )
        class_names = [f"class_{i}" for i in range(classes)]
    return to_onnx(network, read_weights(weights_file, network), _metadata(network, class_names))


def darknet_contents_to_onnx(
    contents: Mapping[Path, bytes], names: Sequence[str], size_wh: tuple[int, int] | None
) -> bytes:
    """Do the same for a `.cfg` and its weights that are in memory. No file is looked at."""
    cfg, weights = contents
    network = read_network(cfg, size_wh, contents[cfg])
    check_supported(network)
    if len(names) != (classes := network.heads[0].classes):
        cause = f"has {classes} classes, and there are {len(names)} names"
        raise FileError(cfg, cause, "Pack it again with the right ones")
    values = read_weights(weights, network, contents[weights])
    return to_onnx(network, values, _metadata(network, names))


def _metadata(network: Network, class_names: Sequence[str]) -> dict[str, str]:
    metadata = {
        "stride": str(max(head.stride for head in network.heads)),
        "names": str(dict(enumerate(class_names))),
        RESIZE_KEY: "darknet-letterbox" if network.letterbox else "stretch",
    }
    if (exponent := network.nms_exponent()) is not None:
        metadata[NMS_EXPONENT_KEY] = str(exponent)
    return metadata


def darknet_files(file: Path, weights: StrPath | None) -> tuple[Path, Path]:
    """The `.cfg` and the `.weights`, from either."""
    suffix = file.suffix.lower()
    if suffix not in (".cfg", ".weights"):
        raise FileError(file, "is not a .cfg, .weights or .onnx file", "Export the model to ONNX")
    other = ".weights" if suffix == ".cfg" else ".cfg"
    found = Path(weights) if weights and suffix == ".cfg" else file_beside(file, other, alone=True)
    if found is None:
        raise FileError(
            file,
            f"has no one {other} file beside it",
            "Pass the .cfg, and name the weights with `weights`",
        )
    return (file, found) if suffix == ".cfg" else (found, file)


def file_beside(file: Path, suffix: str, alone: bool) -> Path | None:
    """The file of the same stem, or if `alone` counts, the only one with that suffix."""
    others = [
        other
        for other in file.parent.iterdir()
        if other.suffix.lower() == suffix and other.name[0] != "."
    ]
    same = [other for other in others if other.stem == file.stem]
    return same[0] if same else others[0] if alone and len(others) == 1 else None


def given_names(names: Names) -> list[str]:
    """From a list or a file; none for None."""
    return (
        read_names(names) if isinstance(names, str | os.PathLike) else [str(n) for n in names or ()]
    )
