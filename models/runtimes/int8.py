"""A network's inner convolutions in 8-bit integers, which a CPU without bf16 multiplies twice as fast as floats.

Each takes a rectified input, so 256 steps from 0 to a measured limit cover it. The first, which sees the image, and the
last, which gives the logits, stay in floats. Import this only once OpenVINO's telemetry is off.
"""

from collections.abc import Iterable, Mapping

import numpy as np
import openvino
from openvino import opset13 as ops


def _inner_convolutions(graph: openvino.Model) -> dict[str, openvino.Node]:
    """By the names of their kernels."""
    convolutions = [node for node in graph.get_ordered_ops() if node.get_type_name() == "Convolution"]
    return {_kernel_of(node).get_friendly_name(): node for node in convolutions[1:-1]}


def _kernel_of(convolution: openvino.Node) -> openvino.Node:
    kernel = convolution.input_value(1).get_node()
    return kernel.input_value(0).get_node() if kernel.get_type_name() == "Convert" else kernel  # stored in fp16


def measure_limits(core: openvino.Core, graph: openvino.Model, images: Iterable[np.ndarray]) -> dict[str, float]:
    """The usual largest input of each. A negative one means that it is not rectified, and covers as much below 0."""
    convolutions = _inner_convolutions(graph)
    inputs = [node.input_value(0) for node in convolutions.values()]
    extremes = [
        reduce(each, np.arange(len(each.shape))) for reduce in (ops.reduce_min, ops.reduce_max) for each in inputs
    ]
    network = core.compile_model(
        openvino.Model(extremes, graph.get_parameters()), "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
    )
    found = [list(network(image.reshape(graph.input().shape)).values()) for image in images]
    least, most = np.mean(found, 0).reshape(2, -1)
    limits = np.where(least < 0, -np.maximum(most, -least), most)
    return {name: float(f"{limit:.3g}") for name, limit in zip(convolutions, limits, strict=True)}


def quantise(graph: openvino.Model, limits: Mapping[str, float]) -> None:
    # Convolutions that share an input must share its rounding, or that is not fused with the layer before.
    rounded: dict[str, openvino.Node] = {}
    for name, node in _inner_convolutions(graph).items():
        features, high = node.input_value(0), np.float32(abs(limits[name]))
        low = high * np.float32(-128 / 127 if limits[name] < 0 else 0)
        steps = rounded.setdefault(
            features.get_node().get_name(), ops.fake_quantize(features, low, high, low, high, 256)
        )
        node.input(0).replace_source_output(steps.output(0))
        kernel = _kernel_of(node).get_data().astype(np.float32)
        step = np.abs(kernel).max(tuple(range(1, kernel.ndim)), keepdims=True).clip(1e-8) / 127
        integers = ops.constant(np.rint(kernel / step).astype(np.int8))
        node.input(1).replace_source_output(ops.multiply(ops.convert(integers, "f32"), step).output(0))
