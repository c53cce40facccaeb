"""A network from the weights in its ONNX file, with torch and NumPy alone: a GPU's host may have no more."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from models.errors import ModelError
from models.networks.heatmap import HeatmapNet
from models.networks.unet import UNet

HALVED = ".fp16"  # ends the name of a kernel that is stored in half precision

# Numbers from onnx.proto
_GRAPH, _INITIALIZER = 7, 5
_DIMS, _DATA_TYPE, _NAME, _RAW_DATA = 1, 2, 8, 9
_FLOATS = {1: "<f4", 10: "<f2"}
_VARINT, _WITH_LENGTH, _FIXED_BYTES = 0, 2, {1: 8, 5: 4}


def untrained(architecture: str, *, widths: Sequence[int], outputs: int, inputs: int) -> nn.Module:
    return (UNet if architecture == "unet" else HeatmapNet)(widths=widths, outputs=outputs, inputs=inputs)


def with_weights(module: nn.Module, path: Path) -> nn.Module:
    stored = dict(_initializers(memoryview(path.read_bytes())))
    for name, value in module.state_dict().items():
        if name.endswith("num_batches_tracked"):
            continue
        if name not in stored or stored[name].shape != value.shape:
            raise ModelError(f"{path} is not the network that its manifest describes: see {name}.")
        value.copy_(torch.tensor(stored[name]))
    return module.eval()


def _initializers(model: memoryview) -> Iterator[tuple[str, np.ndarray]]:
    for graph in _fields(model).get(_GRAPH, ()):
        for tensor in map(_fields, _fields(graph).get(_INITIALIZER, ())):
            if _RAW_DATA in tensor and (dtype := _FLOATS.get(tensor[_DATA_TYPE][0])):
                values = np.frombuffer(tensor[_RAW_DATA][0], dtype).reshape(tensor.get(_DIMS, ()))
                yield str(tensor[_NAME][0], "utf-8").removesuffix(HALVED), values


def _fields(message: memoryview) -> dict[int, list[Any]]:
    """A protobuf message's values by field number: whole numbers, or else their bytes."""
    fields: dict[int, list[Any]] = {}
    while message:
        key, message = _varint(message)
        number, wire_type = divmod(key, 8)
        value: int | memoryview
        if wire_type == _VARINT:
            value, message = _varint(message)
        else:
            length, message = _varint(message) if wire_type == _WITH_LENGTH else (_FIXED_BYTES[wire_type], message)
            value, message = message[:length], message[length:]
        fields.setdefault(number, []).append(value)
    return fields


def _varint(data: memoryview) -> tuple[int, memoryview]:
    """With the bytes that follow it."""
    length = next(count for count, byte in enumerate(data, 1) if byte < 0x80)
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(data[:length])), data[length:]
