"""The stand-in for `onnxruntime.InferenceSession`."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from ._errors import Error, UnsupportedError
from ._loaded_model import load_model
from ._model_files import name_of
from ._model_interface import ModelMetadata, NodeArg
from ._session_options import CPU, SessionOptions, check_providers, settings_of
from ._types import Array, Content, File, Tensor

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[Any, Any]]] | None
ProviderOptions: TypeAlias = Sequence[Mapping[Any, Any]] | None


class InferenceSession:
    """Runs a model through the interface of ONNX Runtime's class of this name.

    The model is a path or bytes. ONNX is converted here, and a .pte file is run as it is.
    `sess_options` is ONNX Runtime's `SessionOptions` or ours. Many threads may run at once.
    """

    def __init__(
        self,
        path_or_bytes: File,
        sess_options: Any = None,
        providers: Providers = None,
        provider_options: ProviderOptions = None,
        **kwargs: Any,
    ) -> None:
        self._options = SessionOptions() if sess_options is None else sess_options
        settings = settings_of(self._options, kwargs)
        check_providers(providers)
        self._interface, self._runner = load_model(path_or_bytes, settings)
        # Private in ONNX Runtime too, but packages read it.
        self._model_path = None if isinstance(path_or_bytes, Content) else name_of(path_or_bytes)
        self._defaults = {each.name for each in self._interface.defaults}
        self._scalars = [
            each.name
            for each in self._interface.inputs
            if each._shape is not None and not each.shape
        ]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Tensor],
        run_options: Any = None,
    ) -> list[Array]:
        """Gives the outputs that are named, in that order, or all of them if none is."""
        if isinstance(output_names, str):
            raise TypeError(f"output_names: expected a list of names, not {output_names!r}")
        if run_options is not None and run_options.terminate:
            raise Error("the run was cancelled, since its options have `terminate` set")
        feed = dict(input_feed)
        if self._defaults and (given := self._defaults.intersection(feed)):
            raise UnsupportedError(
                f"{min(given)!r} is a weight, which a run cannot replace; "
                "pteron.convert can, with `constants`"
            )
        for name in self._scalars:
            if getattr(feed.get(name), "ndim", 1):
                _make_scalar(feed, name)
        return self._runner.run(feed, tuple(output_names) if output_names else ())

    def get_inputs(self) -> list[NodeArg]:
        return list(self._interface.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._interface.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """None, since `run` replaces no weight."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        metadata = self._interface.metadata
        return metadata._replace(custom_metadata_map=dict(metadata.custom_metadata_map))

    def get_session_options(self) -> Any:
        return self._options

    def get_providers(self) -> list[str]:
        return [CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU: {}}

    def set_providers(
        self, providers: Providers = None, provider_options: ProviderOptions = None
    ) -> None:
        check_providers(providers)

    def disable_fallback(self) -> None:
        """Has no effect, since there is only one provider."""

    enable_fallback = disable_fallback


def _make_scalar(feed: dict[str, Tensor], name: str) -> None:
    """ONNX Runtime does not check a scalar's rank, so callers give it as [x] too."""
    value: Tensor = feed.get(name)
    if isinstance(value, list) and len(value) == 1:
        feed[name] = value[0]
    elif hasattr(value, "reshape") and set(value.shape) == {1}:
        feed[name] = value.reshape(())
