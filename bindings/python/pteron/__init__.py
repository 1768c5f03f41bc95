"""Converts models to ExecuTorch's .pte files, and runs them on the CPU.

`InferenceSession` and the names that go with it stand in for those of ONNX Runtime.
"""

from . import _native
from ._convert import convert
from ._errors import Error, ExhaustedError, InvalidError, NotFoundError, UnsupportedError
from ._inference_session import InferenceSession
from ._model_interface import ModelMetadata, NodeArg
from ._program import Program, Signature, TensorSpec
from ._reports import diff, dump, verify
from ._session import Session, ThreadPool, load
from ._session_options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from ._state import State

__version__ = _native.version()
__all__ = [
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "ExhaustedError",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InvalidError",
    "ModelMetadata",
    "NodeArg",
    "NotFoundError",
    "Program",
    "RunOptions",
    "Session",
    "SessionOptions",
    "Signature",
    "State",
    "TensorSpec",
    "ThreadPool",
    "UnsupportedError",
    "convert",
    "diff",
    "disable_telemetry_events",
    "dump",
    "get_available_providers",
    "get_device",
    "load",
    "set_default_logger_severity",
    "verify",
]
