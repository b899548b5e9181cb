"""Keras and TensorFlow models, through compiled functions that serve every batch size."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor

from adversarium.core.backends.base import Backend, Bridge, main_output
from adversarium.core.errors import InputError
from adversarium.core.frameworks import comes_from, import_keras, import_tensorflow
from adversarium.core.wrappers import several_inputs, several_outputs

_RESHAPES = ("Identity", "Reshape", "Squeeze", "Cast")


class TensorFlowBackend(Backend):
    framework = "tensorflow"
    differentiable = True
    channels_first = False

    def __init__(self, model: Any, *, unsquash: bool) -> None:
        self._tf = import_tensorflow()
        if comes_from(model, "keras") and import_keras().backend.backend() != "tensorflow":
            raise InputError("model is a Keras model on JAX. Set KERAS_BACKEND=tensorflow.")
        self._model, self.borrowed = model, (model,)
        self._unsquash = unsquash
        self._options = {"training": False} if comes_from(model, "keras", "tf_keras") else {}
        self._compiled: dict[tuple[int, ...], tuple[Any, Any]] = {}
        self._dtype = self._tf.float32
        inputs = getattr(model, "inputs", None) or getattr(model, "input_signature", None)
        if inputs and len(inputs) > 1:
            raise several_inputs("model takes", len(inputs))
        heads = getattr(model, "outputs", None) or ()
        if len(heads) > 1 and not isinstance(model.output, Mapping):  # which may name its logits
            raise several_outputs(len(heads), self.framework)
        self.has_embedding = _has_embedding(model)
        if inputs:
            self._dtype = self._tf.as_dtype(inputs[0].dtype)
            self.differentiable = self._dtype.is_floating
            self.has_embedding |= self._dtype in (self._tf.int32, self._tf.int64)
            shape = tuple(inputs[0].shape)[1:]
            self.input_shape = None if None in shape else shape

    def device_name(self) -> str:
        """TensorFlow uses its first GPU of its own accord."""
        for gpu in self._tf.config.get_visible_devices("GPU"):
            details = self._tf.config.experimental.get_device_details(gpu)
            return f"gpu:0 ({details.get('device_name', 'TensorFlow')})"
        return "cpu"

    def __call__(self, x: Tensor) -> Tensor:
        shape = tuple(x.shape[1:])
        if shape not in self._compiled:
            self._compiled[shape] = self._compile(shape)
        forward, pullback = self._compiled[shape]
        dtype = self._dtype.as_numpy_dtype
        output: Tensor = Bridge.apply(  # type: ignore[no-untyped-call]
            x,
            lambda batch: np.asarray(forward(batch.astype(dtype))),
            lambda batch, up: np.asarray(pullback(batch.astype(dtype), up.astype(np.float64))),
        )
        return output

    def _compile(self, shape: tuple[int, ...]) -> tuple[Any, Any]:
        tf = self._tf

        def forward(x: Any) -> Any:
            output = main_output(self._model(x, **self._options), self.framework)
            output = self._logits_behind(output) if self._unsquash else output
            return tf.cast(output, tf.float32) if output.dtype == tf.bfloat16 else output

        def pullback(x: Any, upstream: Any) -> Any:
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(x)
                output = forward(x)
            upstream = tf.cast(upstream, output.dtype)
            return tape.gradient(output, x, upstream, unconnected_gradients="zero")

        batch = tf.TensorSpec((None, *shape), self._dtype)
        return (
            tf.function(forward, input_signature=[batch]),
            tf.function(pullback, input_signature=[batch, tf.TensorSpec(None, tf.float64)]),
        )

    def _logits_behind(self, output: Any) -> Any:
        """The input of a final softmax or sigmoid, whose own output rounds to 0 and 1."""
        last = output.op
        while last.type in _RESHAPES:
            last = last.inputs[0].op
        one_column = len(output.shape) == 1 or output.shape[-1] == 1
        if last.type == ("Sigmoid" if one_column else "Softmax"):
            self.outputs, self.unsquashed = "logits", True
            return self._tf.reshape(last.inputs[0], self._tf.shape(output))
        if last.type in ("BiasAdd", "MatMul"):
            self.outputs = "logits"
        return output


def _has_embedding(layer: Any) -> bool:
    inner = getattr(layer, "layers", None) or ()
    return "Embedding" in type(layer).__name__ or any(map(_has_embedding, inner))
