"""`pack_job` and `unpack_job`: from a recipe and its models to one file, and back."""

import hashlib
import os
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from boxwright.errors import BoxwrightError, FileError, InputError, OutputExistsError
from boxwright.inspection.detectors import (
    OTHER_VIEWS,
    Detectors,
    given_by_view,
    models_for,
    naming_view,
    open_for,
)
from boxwright.inspection.engine import Engine
from boxwright.inspection.public_recipe import rules_of
from boxwright.models.detector import ModelFile
from boxwright.models.function_file import split_function_name
from boxwright.models.model import Model
from boxwright.recipes.job_file import (
    RECIPE_MEMBER,
    SUFFIX,
    VERSION,
    JobFile,
    JobManifest,
    PackedModel,
    Unpacked,
    is_job_file,
)
from boxwright.recipes.rules import Rules
from boxwright.storage.files import StrPath, new_file, refuse_to_replace, safe_name
from boxwright.storage.hashed_zip import (
    MANIFEST_NAME,
    first_clash,
    is_portable,
    write_hashed_zip,
)

_MODELS_FOLDER = "models"
# For the images whose own paths cannot be those of members.
_MOVED_FOLDER = "moved"


@dataclass(frozen=True)
class Packed:
    """A job that has been written, and opened once to prove it.

    Attributes:
        path: its file.
        sha256: the hash of its manifest, and so of all that it holds.
        recipe_sha256: the recipe's hash, as records have it.
        model_sha256: the models' hash, as records have it.
        files: the size of each file in it.
    """

    path: Path
    sha256: str
    recipe_sha256: str
    model_sha256: str
    files: Mapping[str, int]

    def as_json(self) -> dict[str, Any]:
        """Return what `pack --json` prints.

        Keys:

        - `version`: that of this output, 1.
        - `path`, `sha256`, `recipe_sha256`, `model_sha256`, `files`: as the attributes.
        """
        return {"version": 1, **vars(self), "path": str(self.path)}


def pack_job(
    recipe: StrPath | Rules, model: Detectors | None, output: StrPath, *, force: bool = False
) -> Packed:
    """Put a recipe, its models and its images into one `.job` file, which stands for them all.

    The same files always give the same bytes. The job is written only if it opens as it would on
    the line: its guards hold, and its bad reference parts fail.

    Args:
        recipe: a recipe's file, or a loaded `Recipe`.
        model: an `.onnx` file or Darknet's `.cfg`, or a dict of such by view. A job holds no code,
            so it cannot be a function. None keeps the models of a recipe that is a job already.
        output: the file to write. Its name ends in `.job`.
        force: replace that file if it exists.

    Returns:
        The job's `path`, its `files`, and the `recipe_sha256` and `model_sha256` of its records.

    Notes:
        A job is a zip. Its `manifest.json` has the `version`, the size and SHA-256 of all other
        `files`, how the `models` are opened, and which member stands for each of the recipe's
        `images`. It is read where it lies, and each member is checked whenever it is read. Ray's
        workers need it at the same path. A job is refused if:

        - it is cut short, or a member is changed, added or missing;
        - it has over 2,000 files, or over 2,000 MB unpacked;
        - it holds code: an ONNX operator from a library of its own, a compiled engine
          (`EPContext`), `ort_config`, or any file that neither the recipe nor a model uses;
        - anything leads out of it: a link, a name with `..`, a drive or a Windows device, or ONNX
          weights that are not in the job. Nor may two names differ only in case.

    Examples:
        >>> packed = bw.pack_job("recipe.toml", "plates.onnx", "plates.job")
        >>> with bw.Inspector("plates.job") as inspector:
        ...     inspector.inspect("bad.jpg").verdict
        'FAIL'
    """
    output = Path(output)
    if not is_job_file(output):
        raise InputError(f"{output} must end in {SUFFIX}, since a job is known by that")
    refuse_to_replace(output, force)
    rules = rules_of(recipe)
    given = _files_by_view(rules, models_for(rules, model))
    files = {RECIPE_MEMBER: rules.file.content}
    models, loaded = _add_models(rules, given, files)
    expected = Engine.open(rules, loaded).models
    manifest = JobManifest(models=models, images=_add_images(rules, files))
    with new_file(output) as partial:
        write_hashed_zip(partial, VERSION, manifest.model_dump(exclude_none=True), files)
        try:
            job = JobFile.read(partial)
            provider = next(iter(given.values())).provider
            engine = Engine.open(Rules.of_job(job), job.models(provider))
        except BoxwrightError as error:
            reason = str(error).replace(partial.name, output.name)
            raise InputError(f"no job was written, since it would not open. {reason}") from error
        is_same = all(
            (identity.sha256, identity.setup) == (expected[view].sha256, expected[view].setup)
            for view, identity in engine.models.items()
        )
        if not is_same or engine.rules.sha256 != rules.sha256:
            raise InputError("no job was written, since a file changed meanwhile. Pack it again")
    sizes = {member.name: member.size for member in job.archive.members}
    return Packed(output, job.archive.sha256, rules.sha256, engine.model.sha256, sizes)


def unpack_job(job: StrPath, folder: StrPath) -> Unpacked:
    """Take a job's files out into a folder, to look at them or to change the recipe.

    Args:
        job: the `.job` file. A damaged one is refused.
        folder: one that is empty, or not there yet.

    Returns:
        The path of the `recipe`, and its `models`. `pack_job` makes the same job of the two.

    Notes:
        An image that the recipe names outside its own folder, as in `../good.png`, is unpacked
        under `moved/`. The recipe then gets that path, and so a new hash.

    Examples:
        >>> packed = bw.pack_job("recipe.toml", "plates.onnx", "plates.job")
        >>> loose = bw.unpack_job("plates.job", "loose")
        >>> bw.pack_job(loose.recipe, loose.models, "again.job").sha256 == packed.sha256
        True
    """
    opened = JobFile.read(job)
    try:
        return opened.unpack(folder)
    except OutputExistsError:
        raise OutputExistsError(f"{folder} already exists. Choose a new or empty folder") from None


def _files_by_view(rules: Rules, models: Detectors) -> dict[str | None, ModelFile]:
    files = {}
    by_name = models if isinstance(models, Mapping) else {OTHER_VIEWS: models}
    for view, model in given_by_view(rules, by_name).items():
        file = ModelFile(model) if isinstance(model, str | os.PathLike) else model
        if isinstance(file, Model):
            raise InputError("a job is made of files, so give the model's file, not a loaded model")
        if not isinstance(file, ModelFile) or split_function_name(os.fspath(file.path)):
            raise InputError(
                "a job holds no code, so its model cannot be a function. Export the model to "
                "ONNX, or go on with the recipe and the function as files of their own"
            )
        files[view] = file
    return files


def _add_models(
    rules: Rules, given: Mapping[str | None, ModelFile], files: dict[str, bytes]
) -> tuple[dict[str, PackedModel], dict[str, Model]]:
    """Add each model's files once, in a folder of its own. Say how each view's is opened."""
    packed, loaded, folders = {}, {}, dict[object, str]()
    for view, file in given.items():
        own = rules.each_view[view]
        with naming_view(view):
            model = loaded[view or OTHER_VIEWS] = open_for(own, file)
        main, *others = model.session.files
        is_darknet = main.suffix.lower() != ".onnx"
        names = _names_to_keep(own, file, model, is_darknet)
        key = model.sha256, main.name, str(names)
        folder = folders.setdefault(key, f"{_MODELS_FOLDER}/{len(folders) + 1}")
        members = {f"{folder}/{_portable(main.name)}": main}
        for other in others:
            name = _portable(other.name) if is_darknet else _name_of_data(main, other)
            members[f"{folder}/{name}"] = other
        for name, path in members.items():
            if name not in files:
                inside = file.inside
                files[name] = inside.read(inside.name_of(path)) if inside else path.read_bytes()
        first, *rest = members
        packed[view or OTHER_VIEWS] = PackedModel(
            file=first, weights=rest[0] if is_darknet else None, names=names, layout=file.layout
        )
    one, *more = packed.values()
    return ({OTHER_VIEWS: one} if all(each == one for each in more) else packed), loaded


def _names_to_keep(
    rules: Rules, file: ModelFile, model: Model, is_darknet: bool
) -> list[str] | None:
    """Give the class names, unless the recipe or the ONNX file has them."""
    if not file.names and rules.model.names:
        return None
    is_from_model = model.recognition.names_source in ("the model", "default", "nowhere")
    return list(model.class_names) if is_darknet or not is_from_model else None


def _name_of_data(model: Path, data: Path) -> str:
    """It cannot be renamed, since the model names it."""
    name = data.relative_to(model.parent).as_posix()
    if not is_portable(name):
        cause = f"keeps its weights in {name!r}, which is no file's name on some systems"
        raise FileError(model, cause, "Export it again, under a plain name")
    return name


def _add_images(rules: Rules, files: dict[str, bytes]) -> dict[str, str]:
    """Add the images that the recipe names, under their own paths where those are safe."""
    members = {}
    for written, content in sorted(rules.read_all_images().items()):
        name, taken = written, [MANIFEST_NAME, *files]
        if not is_portable(name) or name.startswith(_MODELS_FOLDER) or first_clash([*taken, name]):
            # Its own name stays, since that may tell its view.
            folder = hashlib.sha256(written.encode()).hexdigest()[:12]
            name = f"{_MOVED_FOLDER}/{folder}/{_portable(PureWindowsPath(written).name)}"
        members[written], files[name] = name, content
    return members


def _portable(name: str) -> str:
    if is_portable(name) and name == safe_name(name):
        return name
    stem, suffix = posixpath.splitext(name)
    return f"_{safe_name(stem)[:30].replace('~', '_')}.{safe_name(suffix)[:10]}"
