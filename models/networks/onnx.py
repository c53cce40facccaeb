"""Between torch and ONNX. The ONNX file is the only copy of a network's weights."""

import logging
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from onnxscript.optimizer import remove_unused_nodes
from torch import nn

from models.bundle import Bundle, Network, StoredFile
from models.networks.heatmap import STRIDE, HeatmapNet
from models.networks.unet import UNet
from models.networks.weights import HALVED, untrained, with_weights
from models.nnunet.manifest import Layout
from models.nnunet.network import NnUnet


def write_graph(module: nn.Module, path: Path, batch_shape: tuple[int, ...]) -> StoredFile:
    """Batch norm stays unfolded and parameters keep their names, so that training can go on from the file.

    Kernels are stored in fp16, and rounded likewise in `module`.
    """
    module = module.to(memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
    for parameter in module.parameters():
        if parameter.ndim > 1:
            parameter.data = parameter.data.half().float()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        program = torch.onnx.export(
            module,
            (torch.zeros(batch_shape),),
            input_names=["image"],
            output_names=["logits"],
            opset_version=18,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph:
        # For a convolution without bias the exporter computes zeros, in a shape that runtimes reject.
        bias = node.inputs[2] if node.op_type.startswith("Conv") and len(node.inputs) > 2 else None
        if bias is not None and not bias.is_initializer():
            node.replace_input_with(2, None)
    remove_unused_nodes(program.model)
    model = program.model_proto
    # The exporter notes source paths and stack traces, which have no place in a shipped file.
    graph = model.graph
    for annotated in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        del annotated.metadata_props[:]
    for tensor in graph.initializer:
        if len(tensor.dims) > 1 and tensor.data_type == onnx.TensorProto.FLOAT:
            graph.node.insert(0, helper.make_node("Cast", [tensor.name + HALVED], [tensor.name], to=tensor.data_type))
            convert(tensor, np.float16, tensor.name + HALVED)
    onnx.save(model, path)
    return StoredFile.of(path)


def read_graph(path: Path) -> onnx.ModelProto:
    """With every weight in fp32, under its parameter's name."""
    model = onnx.load(path)
    for node in [node for node in model.graph.node if node.op_type == "Cast" and node.input[0].endswith(HALVED)]:
        model.graph.node.remove(node)
    for tensor in model.graph.initializer:
        if tensor.name.endswith(HALVED):
            convert(tensor, np.float32, tensor.name.removesuffix(HALVED))
    return model


def convert(tensor: onnx.TensorProto, dtype: type[np.floating], name: str) -> None:
    tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(dtype), name))


def export_network(
    module: UNet | HeatmapNet, path: Path, *, image_shape: tuple[int, ...], outputs: tuple[str, ...]
) -> Network:
    """`image_shape` has the channels first."""
    is_unet = isinstance(module, UNet)
    return Network(
        file=write_graph(module, path, (1, *image_shape)),
        architecture="unet" if is_unet else "heatmaps",
        widths=module.widths,
        input_channels=image_shape[0],
        input_shape=image_shape[1:],
        outputs=outputs,
        output_stride=1 if is_unet else STRIDE,
    )


def load_network(bundle: Bundle, network: Network) -> nn.Module:
    """For fine-tuning and for the CUDA runtime alike."""
    widths, outputs = network.widths, len(network.outputs)
    if isinstance(network.architecture, Layout):
        module: nn.Module = NnUnet(network.architecture, widths=widths, outputs=outputs)
    else:
        module = untrained(network.architecture, widths=widths, outputs=outputs, inputs=network.input_channels)
    return with_weights(module, bundle.path_of(network))
