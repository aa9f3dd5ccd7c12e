"""Starting ONNX Runtime on a model."""

import os
from pathlib import Path
from typing import Any

from boxwright.errors import FileError, InputError
from boxwright.extras import require

_NO_TELEMETRY = "ORT_DISABLE_TELEMETRY"


def _onnx_runtime() -> Any:
    """Import ONNX Runtime with its telemetry off, unless the user has chosen otherwise."""
    is_off = os.environ.setdefault(_NO_TELEMETRY, "1") == "1"
    runtime = require("onnxruntime", "detect")
    if is_off:
        runtime.disable_telemetry_events()  # It may have been imported before the line above.
    return runtime


def start_runtime(file: Path, model: str | bytes, provider: str, threads: int) -> Any:
    """Open a model, given by its path or its bytes. `file` names it in errors."""
    runtime = _onnx_runtime()
    # Azure's provider calls remote endpoints; it is no place to run a detector.
    available = {
        name.lower().removesuffix("executionprovider"): name
        for name in runtime.get_available_providers()
        if "Azure" not in name
    }
    wanted = available.get(provider.lower().removesuffix("executionprovider"))
    if wanted is None:
        raise InputError(
            f"this ONNX Runtime has no provider {provider!r}. It has: {', '.join(available)}"
        )
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    try:
        session = runtime.InferenceSession(model, options, providers=[wanted])
    except Exception as error:  # ONNX Runtime's errors share no base class.
        cure = "Export it again, and keep any .data file beside it"
        raise FileError(file, f"cannot be loaded ({str(error).strip()[:300]})", cure) from error
    if wanted not in session.get_providers():
        raise InputError(f"the provider {provider!r} did not start: check its drivers, or use cpu")
    return session
