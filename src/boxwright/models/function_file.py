"""`FunctionFile`: a user's own detector, named as in `line.py:detect`.

Loading one runs its file. So only the command line and a station's file may name one, and no call
that takes a model's path, a recipe, a record or an upload ever comes here.
"""

import contextlib
import hashlib
import importlib
import re
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from boxwright.arrays import Array
from boxwright.detections.container import Detections
from boxwright.errors import BoxwrightError, BoxwrightWarning, FileError, InputError, did_you_mean
from boxwright.models.detector import Detector, ModelFile
from boxwright.storage.files import MB, read_bytes

# The colon is the one after ".py", so a drive's letter is a part of the path.
_FILE_AND_FUNCTION = re.compile(r"(.*\.py)(?:\s*:+\s*([^:/\\]*))?", re.IGNORECASE)
_MAX_BYTES = 16 * MB
_ONE_IMPORT_AT_A_TIME = threading.RLock()


def split_function_name(text: str) -> tuple[str, str] | None:
    r"""Give the file and the function that the text names, or None if it names a model's file.

    >>> split_function_name(r"C:\line\two stages.py:detect")
    ('C:\\line\\two stages.py', 'detect')
    >>> split_function_name(r"C:\line\best.onnx") is None
    True
    """
    found = _FILE_AND_FUNCTION.fullmatch(text.strip())
    if found is None:
        return None
    if not (found[2] or "").isidentifier():
        raise InputError(f"{text} names no function. Write its name alone, as in {found[1]}:detect")
    return found[1], found[2]


def named_models(
    texts: str | Mapping[str, str], opened_as: ModelFile, folder: Path = Path()
) -> "ModelFile | FunctionFile | dict[str, ModelFile | FunctionFile]":
    """Turn what a person has typed for a model, or for each view's, into what an engine takes.

    Args:
        texts: a model's file or a function, or a dict of such by view.
        opened_as: how a model's file is opened, apart from its path.
        folder: where the paths start.
    """
    models: dict[str, ModelFile | FunctionFile] = {}
    distinct = dict.fromkeys([texts] if isinstance(texts, str) else texts.values())
    for text in distinct:
        function = split_function_name(text)
        is_described = opened_as.weights or opened_as.names or opened_as.layout
        if is_described and (function or len(distinct) > 1):
            raise InputError(
                "`weights`, `names` and `layout` are for a single model's file. A function loads "
                "its own, and a recipe may state names and layout under each view's model"
            )
        if function is None:
            models[text] = replace(opened_as, path=folder / text)
        else:
            models[text] = FunctionFile.load(folder / function[0], function[1])
    if opened_as.provider != "cpu" and all(map(split_function_name, distinct)):
        message = f"the provider {opened_as.provider} is not used: a function loads its own model"
        warnings.warn(message, BoxwrightWarning, stacklevel=2)
    if isinstance(texts, str):
        return models[texts]
    return {view: models[text] for view, text in texts.items()}


@dataclass(frozen=True, eq=False)
class FunctionFile:
    """A function from a Python file. Another process that is sent one loads the file itself.

    Attributes:
        path: the file.
        function_name: the function's name in it.
        function: the function, or any other callable from an image to `Detections`.
        code_sha256: the hash of the file, and of the modules beside it that it imports.

    Notes:
        The file may import the modules beside it, but only as it loads, and not inside a function.
        Each of Ray's workers needs it at the same path. A recipe pins the function's attribute
        `sha256`, and never the code, which says nothing of weights that lie elsewhere. Records have
        `code_sha256` in their `model_setup`, so a resumed run notices an edit.
    """

    path: Path
    function_name: str
    function: Detector
    code_sha256: str

    @classmethod
    def load(cls, path: Path, function_name: str) -> Self:
        """Run the file as it now is, and take the function from it."""
        path = path.absolute()
        source = read_bytes(path, _MAX_BYTES)
        with _ONE_IMPORT_AT_A_TIME, _importing_from(path.parent) as neighbours:
            module = _run(path, source)
        function = getattr(module, function_name, None)
        if not callable(function):
            known = [name for name, each in vars(module).items() if callable(each)]
            cause = f"has no function {function_name}"
            raise FileError(path, cause, did_you_mean(function_name, known))
        code = hashlib.sha256(function_name.encode())
        for content in (source, *(file.read_bytes() for file in sorted(neighbours))):
            code.update(hashlib.sha256(content).digest())
        return cls(path, function_name, function, code.hexdigest())

    @property
    def name(self) -> str:
        """Its name in records."""
        return f"{self.path.name}:{self.function_name}"

    @property
    def sha256(self) -> str | None:
        """The hash of its weights, if the function states one. Its code says nothing of them."""
        stated = getattr(self.function, "sha256", None)
        return stated if isinstance(stated, str) else None

    def __call__(self, image: Array, /) -> Detections:
        try:
            return self.function(image)
        except SystemExit:
            raise BoxwrightError(f"{self.name} called exit()") from None
        except ModuleNotFoundError as error:
            cure = f"Import the modules that lie beside {self.path.name} at the top of a file"
            raise BoxwrightError(f"{self.name}: {error}. {cure}") from error

    def __reduce__(self) -> tuple[Any, ...]:
        return _loaded_again, (self.path, self.function_name, self.code_sha256, self.sha256)


@cache
def _loaded_again(path: Path, name: str, code_sha256: str, sha256: str | None) -> FunctionFile:
    loaded = FunctionFile.load(path, name)
    if (loaded.code_sha256, loaded.sha256) != (code_sha256, sha256):
        cure = "Give every machine the same code and weights, and leave them alone during a run"
        raise FileError(path, "differs on a worker", cure)
    return loaded


def _run(path: Path, source: bytes) -> ModuleType:
    """The module gets a name of its own, so that a file may be called `json.py`."""
    module = ModuleType(f"_detector_{hashlib.sha256(bytes(path)).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # Dataclasses look their module up.
    try:
        with contextlib.redirect_stdout(sys.stderr):  # Standard output may be for JSON.
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        line = lines[-1] if lines else getattr(error, "lineno", None)
        cause = f"raised {type(error).__name__} as it was loaded: {str(error).rstrip('.')}"
        cure = 'Mend that. What is only for running it by hand goes under if __name__ == "__main__"'
        raise FileError(path, cause, cure, line) from error
    return module


@contextlib.contextmanager
def _importing_from(folder: Path) -> Iterator[list[Path]]:
    """Let the folder's modules be imported, and afterwards list their files and forget them.

    Python would otherwise keep them, and give a job the `helpers.py` of another job's folder, or
    one that has been edited since. So might a compiled copy, of which none is written.
    """
    files: list[Path] = []
    known, wrote_no_bytecode = set(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    try:
        yield files
    finally:
        new = set(sys.modules) - known
        packages = {name for name in new if "." not in name and _lies_in(folder, name)}
        for name in new:
            if name.partition(".")[0] in packages:
                file = getattr(sys.modules.pop(name), "__file__", None)
                files += [Path(file)] if file else []
        sys.dont_write_bytecode = wrote_no_bytecode
        with contextlib.suppress(ValueError):
            sys.path.remove(str(folder))


def _lies_in(folder: Path, module_name: str) -> bool:
    """Whether it is directly in the folder, as those of a virtual environment there are not."""
    spec = getattr(sys.modules.get(module_name), "__spec__", None)
    places = [] if spec is None else spec.submodule_search_locations or [spec.origin]
    return any(place and Path(place).parent == folder for place in places)
