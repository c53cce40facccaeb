"""Rewrites a graph's 3 x 3 convolutions as Winograd's F(4 x 4, 3 x 3), which needs a quarter of the multiplications.

OpenVINO has no such kernel for the CPU. In fp32 the logits change by rounding alone; bf16 is too coarse for it.
The matrices are those of Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks" (2016).
"""

from typing import Any, TypeAlias

import numpy as np
import openvino
from openvino import opset13 as ops

_Node: TypeAlias = Any

_TILE, _PATCH = 4, 6
# With fewer, and in the U-Nets for volumes, moving the patches and the larger kernels costs what is saved.
_LEAST_CHANNELS, _LEAST_VALUES = 64, 2**18
_CHANNELS_LAST, _CHANNELS_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]
_INPUT = np.array(
    [[4, 0, -5, 0, 1, 0], [0, -4, -4, 1, 1, 0], [0, 4, -4, -1, 1, 0],
     [0, -2, -1, 2, 1, 0], [0, 2, -1, -2, 1, 0], [0, 4, 0, -5, 0, 1]], np.float32
)  # fmt: skip
_KERNEL = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]], np.float32) / 24
_OUTPUT = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]], np.float32)


def rewrite(model: openvino.Model) -> None:
    for node in model.get_ordered_ops():
        if _gains(node):
            node.output(0).replace(_convolution(node.input_value(0), _weights(node)).output(0))


def _gains(node: _Node) -> bool:
    if node.get_type_name() != "Convolution" or list(node.get_input_shape(1))[2:] != [3, 3]:
        return False
    steps = {*node.get_strides(), *node.get_dilations(), *node.get_pads_begin(), *node.get_pads_end()}
    _, channels, rows, columns = node.get_input_shape(0)
    is_large = channels >= _LEAST_CHANNELS and channels * rows * columns >= _LEAST_VALUES
    return steps == {1} and is_large and rows % _TILE == columns % _TILE == 0


def _weights(node: _Node) -> np.ndarray:
    stored = node.input_value(1).get_node()
    while stored.get_type_name() != "Constant":  # kernels are stored in fp16, and cast
        stored = stored.input_value(0).get_node()
    return np.asarray(stored.get_data(), np.float32)


def _convolution(image: _Node, weights: np.ndarray) -> _Node:
    """OpenVINO keeps channels last in memory, so next to its convolutions the changes of order copy nothing."""
    (_, inputs, rows, columns), outputs = image.get_shape(), len(weights)
    down, across = (np.arange(0, length, _TILE)[:, None] + np.arange(_PATCH) for length in (rows, columns))
    places = down[:, None, :, None] * (columns + 2) + across[None, :, None, :]  # of the patch, and in the patch
    kernels = np.kron(_KERNEL, _KERNEL) @ weights.reshape(-1, 9).T

    padded = ops.transpose(ops.pad(image, [0, 0, 1, 1], [0, 0, 1, 1], "constant"), _CHANNELS_LAST)
    patches = _transformed(_INPUT, ops.gather(_shaped(padded, -1, inputs), _constant(places), 0), inputs)
    mixed = _mixed(_shaped(patches, 1, len(down), len(across), -1), kernels.reshape(-1, outputs, inputs))
    tiles = _transformed(_OUTPUT, ops.transpose(mixed, _CHANNELS_LAST), outputs)
    result = ops.transpose(_shaped(tiles, len(down), len(across), _TILE, -1), [0, 2, 1, 3])
    # This changes no value. It gives the norm, the sum and the ReLU that follow a convolution to be fused into.
    return _mixed(_shaped(result, 1, rows, columns, outputs), np.ones((outputs, 1, 1), np.float32))


def _constant(values: np.ndarray) -> _Node:
    """The operations take arrays too, but copy them one number at a time."""
    return openvino.op.Constant(np.ascontiguousarray(values))


def _shaped(values: _Node, *shape: int) -> _Node:
    return ops.reshape(values, shape, False)


def _transformed(matrix: np.ndarray, patches: _Node, channels: int) -> _Node:
    """Along both axes of each patch."""
    return ops.matmul(np.kron(matrix, matrix), _shaped(patches, -1, _PATCH**2, channels), False, False)


def _mixed(channels_last: _Node, matrices: np.ndarray) -> _Node:
    """Each group of channels through its own matrix."""
    image = ops.transpose(channels_last, _CHANNELS_FIRST)
    return ops.group_convolution(image, _constant(matrices[..., None, None]), [1, 1], [0, 0], [0, 0], [1, 1])
