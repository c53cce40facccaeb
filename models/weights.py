"""Between torch and ONNX. The ONNX file is the only copy of a network's weights."""

import logging
import warnings
from pathlib import Path

import onnx
import torch
from onnx import numpy_helper
from onnxscript.optimizer import remove_unused_nodes

from models.bundle import Bundle, Network, StoredFile
from models.errors import ModelError
from models.unet import UNet


def export_network(module: UNet, path: Path, *, input_shape: tuple[int, int, int], outputs: tuple[str, ...]) -> Network:
    """Batch norm stays unfolded and parameters keep their names, so that training can go on from the file."""
    module = module.to(memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        program = torch.onnx.export(
            module,
            (torch.zeros(1, 1, *input_shape),),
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
    onnx.save(model, path)
    return Network(file=StoredFile.of(path), widths=module.widths, input_shape=input_shape, outputs=outputs)


def load_network(bundle: Bundle, network: Network) -> UNet:
    """For fine-tuning and for the CUDA runtime alike."""
    module = UNet(widths=network.widths, outputs=len(network.outputs))
    stored = {tensor.name: tensor for tensor in onnx.load(bundle.path_of(network)).graph.initializer}
    for name, value in module.state_dict().items():
        if name.endswith("num_batches_tracked"):
            continue
        if name not in stored or tuple(stored[name].dims) != value.shape:
            raise ModelError(f"{bundle.path_of(network)} is not the network that its manifest describes: see {name}.")
        value.copy_(torch.tensor(numpy_helper.to_array(stored[name])))
    return module.eval()
