"""Where a network runs: ONNX Runtime's execution providers, their options, and no stand-in.

Left to itself, ONNX Runtime turns to the CPU without an error when a provider does not start, when
it takes none of the network, and when it fails in a run. Here each of these is an error.

References:
    https://onnxruntime.ai/docs/execution-providers/TensorRT-ExecutionProvider.html, and the
    description of the package `onnxruntime-ep-openvino`.
"""

import hashlib
import importlib.util
import json
import os
import re
import threading
import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from boxwright.errors import BoxwrightWarning, InputError, did_you_mean
from boxwright.extras import require

_NO_TELEMETRY = "ORT_DISABLE_TELEMETRY"
_CPU = "CPUExecutionProvider"
_OPENVINO_PLUGIN = "onnxruntime_ep_openvino"
_EXAMPLE = "such as tensorrt,device=1,half=true,cache=engines"

_PACKAGES = {
    "cuda": "Install onnxruntime-gpu in the place of onnxruntime",
    "tensorrt": "Install onnxruntime-gpu in the place of onnxruntime",
    "dml": "Install onnxruntime-directml in the place of onnxruntime",
    "openvino": "Install onnxruntime-ep-openvino, with ONNX Runtime 1.23 or later",
}
# The options that have one name everywhere, and which of them each provider takes.
_COMMON = ("device", "half", "cache")
_TAKEN_BY = {
    "cuda": ("device",),
    "dml": ("device",),
    "tensorrt": _COMMON,
    "openvino": _COMMON,
}
_OWN_NAMES_OF_CACHE = ("trt_engine_cache_path", "CACHE_DIR")
# Nearly all of a network's work. It is usual for the CPU to keep shapes and NMS.
_HEAVY_OPERATORS = ("Conv", "MatMul", "Gemm", "Attention")

_registering = threading.Lock()


@dataclass(frozen=True)
class Provider:
    """An execution provider and its options, as in `tensorrt,device=1,half=true,cache=engines`.

    Attributes:
        name: in lower case, without "ExecutionProvider".
        device: a card's number, or for OpenVINO a name such as `GPU`.
        half: whether it may compute in half precision.
        cache: the folder in which compiled networks are kept between runs.
        own_options: any others, under the provider's own names.
    """

    name: str
    device: str | None = None
    half: bool = False
    cache: Path | None = None
    own_options: dict[str, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a name and its `key=value` options. A value may itself hold commas."""
        name, *pairs = (part.strip() for part in re.split(r",(?=\s*\w+\s*=)", text))
        if not re.fullmatch(r"\w+", name):
            raise InputError(f"`provider` is a name and any options, {_EXAMPLE}; not {text!r}")
        name = _short_name(name)
        options: dict[str, str] = {}
        for pair in pairs:
            key, value = (part.strip() for part in pair.split("=", 1))
            key = "cache" if key in _OWN_NAMES_OF_CACHE else key
            if key.lower() in _COMMON:
                key = key.lower()
            if key in options or not value:
                raise InputError(f"the provider's option {key} needs one value, {_EXAMPLE}")
            _check_takes(name, key)
            options[key] = value
        half, cache = options.pop("half", "false").lower(), options.pop("cache", None)
        if half not in ("true", "false"):
            raise InputError(f"the provider's option half is true or false, not {half!r}")
        folder = None if cache is None else Path(cache).expanduser()
        return cls(name, options.pop("device", None), half == "true", folder, options)

    def __str__(self) -> str:
        common = {"device": self.device, "half": self.half and "true", "cache": self.cache}
        options = {key: value for key, value in common.items() if value} | self.own_options
        return ",".join([self.name, *(f"{key}={value}" for key, value in options.items())])

    @property
    def takes_one_run_at_a_time(self) -> bool:
        """Whether two threads must not run one session at once."""
        return self.name == "dml"

    def relative_to(self, folder: Path) -> Self:
        """Give the same provider, with a relative cache taken to lie in this folder."""
        return self if self.cache is None else replace(self, cache=folder / self.cache)

    def cache_for(self, model: bytes) -> str:
        """Make the folder for this very network, compiled with these very options.

        A provider's own cache may go by names and shapes alone, and so serve the weights that a
        model had before it was trained again.
        """
        assert self.cache is not None
        digest = hashlib.sha256(model)
        digest.update(repr((self.name, self.device, self.half, self.own_options)).encode())
        folder = self.cache.absolute() / digest.hexdigest()[:16]
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"the provider's cache cannot be made: {error}") from None
        return str(folder)


def _short_name(name: str) -> str:
    return name.lower().removesuffix("executionprovider")


def _check_takes(name: str, key: str) -> None:
    """The CPU and OpenVINO pass over an option that they do not know, without an error."""
    common = _TAKEN_BY.get(name, ())
    if key in common:
        return
    if key == "half" and name in ("cpu", "cuda", "dml"):
        raise InputError(f"{name} has no option half. Export the model in half precision instead")
    if name == "cpu":
        raise InputError(f"the provider cpu takes no options, and was given {key}")
    if key in _COMMON:
        raise InputError(f"{name} has no option {key}. Give its options under their own names")
    if name == "openvino" and not key.isupper():
        raise InputError(
            f"openvino has no option {key}. It takes device, half, cache, and OpenVINO's "
            "properties in capitals, such as NUM_STREAMS"
        )


def start_runtime(model: bytes, provider: Provider, threads: int) -> Any:
    """Open a model on one provider.

    Raises:
        InputError: if the provider is missing, does not start, or leaves the network to the CPU.
        Exception: any of ONNX Runtime's own, which share no base class.
    """
    runtime = _onnx_runtime()
    full_name = _full_name(runtime, provider.name)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # Otherwise its threads spin on for tens of milliseconds after each run.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if provider.name == "cpu":
        providers: list[Any] | None = [_CPU]
    else:
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        if provider.name == "openvino":
            providers = _choose_openvino(runtime, options, provider, model, threads)
        else:
            providers = providers_for(full_name, provider, model)
    session = runtime.InferenceSession(model, options, providers=providers, enable_fallback=0)
    session.disable_fallback()  # Older releases pass over `enable_fallback`.
    if full_name not in session.get_providers():
        device = f" on the device {provider.device}" if provider.device else ""
        raise InputError(
            f"the provider {provider.name} did not start{device}: check its drivers, or use cpu"
        )
    if provider.name != "cpu":
        _check_takes_the_network(session, provider.name)
    return session


def providers_for(full_name: str, provider: Provider, model: bytes) -> list[Any]:
    """List the providers and their options as `InferenceSession` takes them."""
    on_device = {} if provider.device is None else {"device_id": provider.device}
    if provider.device is not None and not provider.device.isdecimal():
        raise InputError(f"{provider.name}'s device is a number from 0, not {provider.device!r}")
    options = dict(on_device)
    if provider.half:
        options["trt_fp16_enable"] = "True"
    if provider.cache is not None:
        options["trt_engine_cache_enable"] = "True"
        options["trt_engine_cache_path"] = provider.cache_for(model)
    providers = [(full_name, options | provider.own_options)]
    if provider.name == "tensorrt":  # What TensorRT cannot compile stays on the same card.
        providers.append(("CUDAExecutionProvider", on_device))
    return providers


def _choose_openvino(
    runtime: Any, options: Any, provider: Provider, model: bytes, threads: int
) -> list[Any] | None:
    """OpenVINO is either a plug-in, chosen in the session's `options`, or built in and listed."""
    device = (provider.device or "CPU").upper()
    kind = device.partition(".")[0]
    if kind not in ("CPU", "GPU", "NPU"):
        raise InputError(f"openvino's device is CPU, GPU, GPU.1 and so on, or NPU; not {device!r}")
    properties = {}
    if kind == "NPU":
        if not provider.half:
            raise InputError("an NPU computes in half precision. Accept that with half=true")
        # Otherwise OpenVINO compiles for the CPU what the NPU refuses.
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    else:  # Unasked, a GPU and some processors would round to 16 bits.
        properties["INFERENCE_PRECISION_HINT"] = "f16" if provider.half else "f32"
    if kind == "CPU" and threads:
        properties["INFERENCE_NUM_THREADS"] = str(threads)
    if provider.cache is not None:
        properties["CACHE_DIR"] = provider.cache_for(model)
    config = {"load_config": json.dumps({kind: properties | provider.own_options})}
    of_plugin = _plugin_devices(runtime)
    if not of_plugin:
        return [("OpenVINOExecutionProvider", config | {"device_type": device})]
    if device not in of_plugin:
        raise InputError(f"openvino finds no device {device}. It has: {', '.join(of_plugin)}")
    options.add_provider_for_devices([of_plugin[device]], config)
    return None


def _plugin_devices(runtime: Any) -> dict[str, Any]:
    devices = runtime.get_ep_devices() if hasattr(runtime, "get_ep_devices") else []
    return {
        device.ep_metadata["ov_device"]: device
        for device in devices
        if device.ep_name == "OpenVINOExecutionProvider" and "library_path" in device.ep_metadata
    }


def _check_takes_the_network(session: Any, name: str) -> None:
    if not hasattr(session, "get_provider_graph_assignment_info"):
        message = f"ONNX Runtime before 1.24 cannot say how much of the network runs on {name}"
        warnings.warn(message, BoxwrightWarning, stacklevel=2)
        return
    parts = session.get_provider_graph_assignment_info()
    on_cpu = [node.op_type for part in parts if part.ep_name == _CPU for node in part.get_nodes()]
    heavy = [each for each in on_cpu if any(word in each for word in _HEAVY_OPERATORS)]
    if heavy or (on_cpu and all(part.ep_name == _CPU for part in parts)):
        raise InputError(
            f"the provider {name} cannot run the network's {(heavy or on_cpu)[0]}, which the CPU "
            "would do in its place. Export the model with another opset, or use cpu"
        )


def _full_name(runtime: Any, name: str) -> str:
    with _registering:
        if name == "openvino" and name not in _available(runtime):
            _register_openvino(runtime)
    available = _available(runtime)
    if name not in available:
        cure = _PACKAGES.get(name) or did_you_mean(name, list(_PACKAGES))
        raise InputError(
            f"this ONNX Runtime has no provider {name!r}. It has: {', '.join(available)}. {cure}"
        )
    return available[name]


def _available(runtime: Any) -> dict[str, str]:
    # Azure's provider calls remote endpoints, and those with a dot choose a device by themselves.
    names = runtime.get_available_providers()
    usable = [name for name in names if "Azure" not in name and "." not in name]
    if _plugin_devices(runtime):
        usable.append("OpenVINOExecutionProvider")
    return {_short_name(name): name for name in usable}


def _register_openvino(runtime: Any) -> None:
    can_take_plugins = hasattr(runtime, "register_execution_provider_library")
    if can_take_plugins and importlib.util.find_spec(_OPENVINO_PLUGIN):
        library = importlib.import_module(_OPENVINO_PLUGIN).get_library_path()
        runtime.register_execution_provider_library("openvino", library)


def _onnx_runtime() -> Any:
    """Import ONNX Runtime with its telemetry off, unless the user has chosen otherwise."""
    is_off = os.environ.setdefault(_NO_TELEMETRY, "1") == "1"
    runtime = require("onnxruntime", "detect")
    if is_off:
        runtime.disable_telemetry_events()  # It may have been imported before the line above.
    return runtime
