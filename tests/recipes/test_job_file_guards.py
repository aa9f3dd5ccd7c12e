"""A job that is damaged, too large, holds code or points out of itself is refused."""

import json
import random
import stat
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from lines import UNGUARDED
from models import write_fixed_model
from onnx import helper, numpy_helper
from station_bench import GOOD, GOOD_PNG

import boxwright as bw
from boxwright.storage import hashed_zip
from boxwright.storage.hashed_zip import write_hashed_zip

RECIPE = UNGUARDED + "threshold = 0.5\n"
MODEL = "models/1/m.onnx"
ROWS = np.float32([[[32], [32], [20], [8], [0.9], [0]]])


@pytest.fixture(autouse=True)
def model(cli):
    metadata = {"task": "detect", "names": "{0: 'dent', 1: 'crack'}"}
    return onnx.load(write_fixed_model("m.onnx", {"output0": ROWS[0]}, metadata))


def write_job(files=(), **manifest):
    """Write `a.job` with right hashes, whatever it holds."""
    files = {"recipe.toml": RECIPE.encode(), MODEL: Path("m.onnx").read_bytes(), **dict(files)}
    manifest = {"models": {"*": {"file": MODEL}}, "images": {}, **manifest}
    write_hashed_zip(Path("a.job"), manifest.pop("version", 1), manifest, files)


def rewrite(change, method=zipfile.ZIP_STORED):
    """Zip `a.job` again, with the members that `change` returns."""
    with zipfile.ZipFile("a.job") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile("a.job", "w", method) as archive:
        for name, content in change(members).items():
            archive.writestr(name, content)


def assert_refused(words):
    before = set(Path().rglob("*"))
    with pytest.raises(bw.FileError, match=words):
        bw.Inspector("a.job")
    with pytest.raises(bw.FileError, match=words):
        bw.unpack_job("a.job", "files")
    assert set(Path().rglob("*")) == before


def test_a_job_that_another_program_has_zipped_again_opens():
    write_job()
    rewrite(dict, zipfile.ZIP_DEFLATED)
    assert bw.Inspector("a.job").inspect(GOOD).verdict == "FAIL"


def test_a_flipped_bit_or_a_cut_is_refused_unless_it_changes_no_content():
    write_job()
    whole, expected, refused = Path("a.job").read_bytes(), bw.Recipe.load("a.job").job.archive, 0
    chance = random.Random(0)
    for place in range(len(whole)):
        flipped = bytes([whole[place] ^ 1 << chance.randrange(8)])
        Path("a.job").write_bytes(whole[:place] + flipped + whole[place + 1 :])
        try:
            assert bw.Recipe.load("a.job").job.archive == expected
        except bw.FileError:
            refused += 1
    assert refused > 0.8 * len(whole)
    for length in range(0, len(whole), 37):
        Path("a.job").write_bytes(whole[:length])
        assert_refused("is damaged")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda m: m | {"recipe.toml": m["recipe.toml"].replace(b"0.5", b"0.9")}, "not as it was"),
        (lambda m: m | {"more.txt": b""}, "is not listed"),
        (lambda m: {name: m[name] for name in m if name != MODEL}, "is missing"),
        (lambda m: {name: m[name] for name in m if name != "manifest.json"}, "no manifest"),
        (lambda m: m | {"manifest.json": b"[1]"}, "cannot be read"),
        (lambda m: m | {"manifest.json": json.dumps({"version": 2})}, "Upgrade Boxwright"),
    ],
)
def test_a_job_that_was_edited_as_a_zip_is_refused(change, words):
    write_job()
    rewrite(change)
    assert_refused(words)


@pytest.mark.parametrize(
    "name",
    [
        *("../x", "/x", "models/1/../../../x", "C:/x", "C:x", r"models\1\x", "models/1//x"),
        *("models/1/./x", "models/1/x:stream", "models/1/NUL", "models/1/com1.data"),
        *("models/1/x.", "models/1/x ", "models/1/LONGNA~1.ONN", "models/1/" + "x" * 300),
    ],
)
def test_a_name_that_could_lead_elsewhere_is_refused(name):
    write_job({name: b""})
    assert_refused("not a plain file")


@pytest.mark.parametrize(
    "names",
    [["models/1/M.onnx"], ["Models/1/x"], [f"{MODEL}/x"], ["models/1/\u00e9", "models/1/e\u0301"]],
)
def test_two_names_that_a_system_takes_for_one_are_refused(names):
    write_job(dict.fromkeys(names, b""))
    assert_refused("take for the same")


def test_a_link_is_refused():
    write_job({"models/1/link": b"../../../m.onnx"})
    link = zipfile.ZipInfo("models/1/link")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    rewrite(lambda m: {link if name == link.filename else name: m[name] for name in m})
    assert_refused("not a plain file")


@pytest.mark.parametrize(
    ("files", "manifest", "words"),
    [
        ({"models/1/a.py": b""}, {"models": {"*": {"file": "models/1/a.py"}}}, "neither ONNX"),
        ({}, {"models": {"*": {"file": "../m.onnx"}}}, "is missing"),
        ({}, {"models": {"*": {"file": MODEL, "provider": "tensorrt"}}}, "provider is not a key"),
        ({"sitecustomize.py": b""}, {}, "neither its recipe nor a model uses"),
        ({"models/1/hook.py": b""}, {}, "neither its recipe nor a model uses"),
        ({"hook.py": b""}, {"images": {"hook.py": "hook.py"}}, "not an image's"),
        ({"a.png": b""}, {"images": {"a.png": "a.png"}}, "disagree on the image"),
        ({"recipe.toml": f"{RECIPE}fixture.reference = 'g.png'".encode()}, {}, "disagree"),
    ],
)
def test_a_job_holds_and_names_only_what_it_needs(files, manifest, words):
    Path("g.png").write_bytes(GOOD_PNG)
    write_job(files, **manifest)
    assert_refused(words)


def test_a_job_over_a_limit_is_neither_written_nor_read(monkeypatch):
    write_job({"models/1/zeros": bytes(3_000_000)})
    rewrite(dict, zipfile.ZIP_DEFLATED)
    monkeypatch.setattr(hashed_zip, "MAX_UNPACKED_BYTES", 2_000_000)
    assert_refused("over the limit of 2,000 files and 2 MB")
    with pytest.raises(bw.InputError, match="the limit is"):
        write_job({"models/1/zeros": bytes(3_000_000)})
    rewrite(lambda members: {str(number): b"" for number in range(2002)})
    assert_refused("over the limit of 2,000 files")


def outside_tensor(location):
    tensor = numpy_helper.from_array(ROWS, "outside")
    onnx.external_data_helper.set_external_data(tensor, location)
    tensor.ClearField("raw_data")
    return tensor


def graph_with(tensor):
    return helper.make_graph([], "inner", [], [], [tensor])


def sparse(tensor):
    return helper.make_sparse_tensor(tensor, numpy_helper.from_array(np.int64([0])), [1])


def with_attribute(value):
    return lambda model, tensor: model.graph.node[0].attribute.append(
        helper.make_attribute("more", value(tensor))
    )


PLACES = {
    "initializer": lambda model, tensor: model.graph.initializer.append(tensor),
    "sparse initializer": lambda model, t: model.graph.sparse_initializer.append(sparse(t)),
    "tensor": with_attribute(lambda tensor: tensor),
    "tensors": with_attribute(lambda tensor: [tensor]),
    "sparse tensor": with_attribute(sparse),
    "subgraph": with_attribute(graph_with),
    "subgraphs": with_attribute(lambda tensor: [graph_with(tensor)]),
    "function": lambda model, tensor: model.functions.add(name="f").node.append(
        helper.make_node("Constant", [], ["c"], value=tensor)
    ),
    "function's default": lambda model, tensor: model.functions.add().attribute_proto.append(
        helper.make_attribute("default", tensor)
    ),
    "training": lambda model, t: model.training_info.add().algorithm.initializer.append(t),
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("location", ["secret", "../../../secret", "{here}/secret"])
def test_a_model_cannot_read_weights_from_outside_the_job(model, tmp_path, place, location):
    Path("secret").write_bytes(ROWS.tobytes())
    PLACES[place](model, outside_tensor(location.format(here=tmp_path)))
    write_job({MODEL: model.SerializeToString()})
    assert_refused("are not beside it")


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.graph.node.add(op_type="EPContext", domain="com.microsoft"),
        lambda model: model.graph.node.add(op_type="PyOp", domain="ai.onnx.contrib"),
        lambda model: model.functions.add().node.add(op_type="Plugin", domain="trt.plugins"),
        lambda model: model.metadata_props.add(key="ort_config", value="{}"),
    ],
)
def test_a_model_with_code_or_a_setting_of_the_runtime_is_refused(model, change):
    change(model)
    write_job({MODEL: model.SerializeToString()})
    assert_refused("a job holds no code")
