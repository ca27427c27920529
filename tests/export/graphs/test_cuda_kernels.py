"""A node without a CUDA kernel would run on the CPU, and stop the capture of its whole graph."""

from dataclasses import replace

import onnx
import pytest
from onnx import TensorProto

from regard.export.graphs.lowering import Hints
from regard.export.graphs.writing import LOWERINGS, write_graphs
from regard.export.translation.graphs import translation_traces
from regard.export.vision.graphs import classifier_traces
from regard.manifest import Generation
from regard.models.encoder_decoder import EncoderDecoder, EncoderDecoderConfig, StackConfig
from regard.models.heads import HeadLayer
from regard.models.layers import Patches
from regard.models.swin import Swin, SwinConfig
from regard.models.vit import ViT, ViTConfig

# By the type of a node's first input. ONNX Runtime 1.32's CUDA provider accepts each of these
# with `session.disable_cpu_ep_fallback`. Try any that you add with `make gpu-check`.
ON_FLOATS = {
    *("Add", "Mul", "MatMul", "ReduceMean", "ArgMax", "TopK", "Softmax", "LogSoftmax"),
    *("Relu", "Gelu", "Sigmoid", "Tanh", "LayerNormalization", "RMSNormalization", "Attention"),
    *("Reshape", "Transpose", "Slice", "Concat", "Pad", "Gather", "ScatterND", "TensorScatter"),
}
FUSED = {"BiasGelu", "SkipLayerNormalization", "SkipSimplifiedLayerNormalization"}
KERNELS = {
    TensorProto.FLOAT: ON_FLOATS,
    TensorProto.FLOAT16: ON_FLOATS | FUSED,
    TensorProto.INT64: {"Add", "Reshape"},
    TensorProto.UINT8: {"Cast", "Reshape"},
}


def without_kernel(folder):
    paths, missing = list(folder.glob("*.onnx")), set()
    assert paths
    for path in paths:
        graph = onnx.load(path, load_external_data=False).graph
        types = {each.name: each.type.tensor_type.elem_type for each in graph.input}
        types |= {each.name: each.data_type for each in graph.initializer}
        for node in graph.node:
            kind = types[node.input[0]]
            if node.op_type not in KERNELS.get(kind, ()):
                missing.add((node.op_type, TensorProto.DataType.Name(kind)))
            cast = [each.i for each in node.attribute if each.name == "to"]
            types |= dict.fromkeys(node.output, cast[0] if cast else kind)
            if node.op_type in ("ArgMax", "TopK"):
                types[node.output[-1]] = TensorProto.INT64
    return missing


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("name", ["vit", "swin", "t5"])
def test_each_node_of_a_bundle_has_a_kernel(name, precision, bundles):
    assert not without_kernel(bundles / name / precision)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(
    "form",
    [
        {"activation": "gelu", "embedding_norm": True, "head_bias": True},
        {"activation": "silu", "gated": True, "pre_norm": True, "final_norm": True},
        {"activation": "gelu_new", "embedding_scale": 4.0, "logit_scale": 0.5},
    ],
)
def test_each_node_of_the_other_translators_has_a_kernel(form, precision, tmp_path):
    stack = StackConfig(50, layers=1, heads=2, head_size=8, inner_width=32, max_tokens=16)
    model = EncoderDecoder(EncoderDecoderConfig(stack, stack, 16, **form))
    for parameter in model.requires_grad_(False).parameters():
        parameter.normal_()
    generation = Generation(start_token=0, end_token=1, banned_tokens=[3])
    traces = translation_traces(model, generation)
    write_graphs(traces, Hints(), LOWERINGS[precision], tmp_path / precision)
    assert not without_kernel(tmp_path / precision)


PATCHES = Patches(24, 24, 4, (1.0,) * 3, (0.0,) * 3)
VIT = ViTConfig(PATCHES, 3, 16, 2, 2, 32, "gelu", 1e-6, True)
HEAD = (HeadLayer("layer_norm"), HeadLayer("linear", 8), HeadLayer("affine"), HeadLayer("tanh"))
CLASSIFIERS = {
    "dinov2": replace(VIT, activation="silu", gated=True, leading_tokens=3, pooling="class+mean"),
    "beit": replace(VIT, position_bias=True, pooling="mean", norm_after_mean=True),
    "clip": replace(VIT, activation="quick_gelu", embedding_norm=True, pre_logits=HEAD),
    "siglip": replace(VIT, activation="gelu_new", leading_tokens=0, pooling="attention"),
    "swinv2": SwinConfig(
        *(PATCHES, 3, 8, (2, 1), (1, 2), ((4, 4), (3, 3)), ((2, 2), (0, 0)), True, (16, 32)),
        *("gelu", 1e-5, True),
        v2=True,
    ),
}


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_each_node_of_the_other_classifiers_has_a_kernel(name, precision, tmp_path):
    config = CLASSIFIERS[name]
    model = Swin(config) if isinstance(config, SwinConfig) else ViT(config)
    for parameter in model.requires_grad_(False).parameters():
        parameter.normal_()
    write_graphs(classifier_traces(model), Hints(), LOWERINGS[precision], tmp_path / precision)
    assert not without_kernel(tmp_path / precision)


def test_the_int8_graphs_would_be_caught(bundles):
    assert ("MatMulIntegerToFloat", "FLOAT") in without_kernel(bundles / "t5" / "int8")
