"""ONNX Runtime's options, and what each means to `InferenceSession`."""

import enum
import os
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

from ._errors import Error, UnsupportedError

CPU = "CPUExecutionProvider"

# Entries that change results, each with the values that ask for what Pteron does anyway.
_ENTRIES_THAT_MATTER = {
    "mlas.enable_gemm_fastmath_arm64_bfloat16": ["0"],
    "mlas.qnbit.force_fp32": ["0"],
    "mlas.use_lut_gemm": ["0"],
    "optimization.enable_cast_chain_elimination": ["0"],
    "optimization.enable_gelu_approximation": ["0"],
    "session.enable_quant_qdq_cleanup": ["0"],
    "session.gqa_value_layout": ["", "BNSH"],
    "session.load_model_format": ["", "ONNX"],
    "session.model_external_initializers_file_folder_path": [""],
    "session.qdq_matmulnbits_accuracy_level": ["4"],
    "session.set_denormal_as_zero": ["0"],
}


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class _Options:
    """As in ONNX Runtime, setting an attribute that does not exist is an error."""

    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0

    def __init__(self) -> None:
        self._entries: dict[str, str] = {}

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_") and not hasattr(self, name):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        super().__setattr__(name, value)

    def _entry(self, key: str) -> str:
        if key not in self._entries:
            raise Error(f"{type(self).__name__} has no entry {key!r}")
        return self._entries[key]


def _lack(what: str) -> NoReturn:
    raise UnsupportedError(f"{what} would change the results, and Pteron does not have it")


class SessionOptions(_Options):
    """For code that has no `onnxruntime` to take its own from."""

    intra_op_num_threads: int = 0
    graph_optimization_level: int = GraphOptimizationLevel.ORT_ENABLE_ALL
    # These two ask for files, which are not written.
    enable_profiling: bool = False
    optimized_model_filepath: str = ""
    # The rest change no result, and have no effect.
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    execution_mode: int = ExecutionMode.ORT_SEQUENTIAL
    execution_order: int = ExecutionOrder.DEFAULT
    inter_op_num_threads: int = 0
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True

    def __init__(self) -> None:
        super().__init__()
        self._dims: dict[str, int] = {}

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entry(key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._dims[name] = size

    def add_initializer(self, name: str, value: object) -> NoReturn:
        _lack("add_initializer")

    def add_external_initializers(self, names: object, values: object) -> NoReturn:
        _lack("add_external_initializers")

    def register_custom_ops_library(self, path: object) -> NoReturn:
        _lack("register_custom_ops_library")


class RunOptions(_Options):
    """`terminate` refuses the runs that have not started."""

    terminate: bool = False
    only_execute_path_to_fetches: bool = False

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return self._entry(key)

    def add_active_adapter(self, adapter: object) -> NoReturn:
        _lack("add_active_adapter")


def get_available_providers() -> list[str]:
    return [CPU]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Has no effect, since Pteron keeps no log."""


def disable_telemetry_events() -> None:
    """Has no effect, since Pteron sends none."""


class Settings(NamedTuple):
    threads: int
    optimize: bool
    dims: dict[str, int]


def settings_of(options: Any, keywords: dict[str, Any]) -> Settings:
    """Takes our `SessionOptions` or ONNX Runtime's, and its constructor's other keywords."""
    if not hasattr(options, "get_session_config_entry"):
        raise TypeError(f"sess_options: expected SessionOptions, not {type(options).__name__}")
    for key, harmless in _ENTRIES_THAT_MATTER.items():
        try:
            value = options.get_session_config_entry(key)
        except RuntimeError:
            continue
        if value not in harmless:
            _lack(f"the session option {key}={value}")
    if int(keywords.get("read_config_from_model", os.getenv("ORT_LOAD_CONFIG_FROM_MODEL") == "1")):
        _lack("read_config_from_model")
    for name in ["enable_profiling", "optimized_model_filepath"]:
        if getattr(options, name):
            warnings.warn(f"Pteron writes no file for {name}", stacklevel=3)
    return Settings(
        threads=max(0, options.intra_op_num_threads),
        optimize=int(options.graph_optimization_level) != GraphOptimizationLevel.ORT_DISABLE_ALL,
        dims=dict(options._dims) if isinstance(options, SessionOptions) else {},
    )


def check_providers(providers: str | Sequence[Any] | None) -> None:
    """As ONNX Runtime does for a provider that it lacks, warns and goes on with the CPU."""
    for provider in [providers] if isinstance(providers, str) else providers or []:
        name = provider[0] if isinstance(provider, tuple | list) else provider
        # ONNX Runtime lists Azure's as available everywhere. It runs no ordinary operator.
        if name not in (CPU, "AzureExecutionProvider"):
            warnings.warn(f"Pteron has no {name}, and runs on the CPU", stacklevel=3)
