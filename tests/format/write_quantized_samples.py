"""Writes tests/data/quantized/ with the makers' own code, which the tests then need not install.

    python write_quantized_samples.py FOLDER

FOLDER holds the unpacked packages autoawq, auto-gptq, nvidia-modelopt and compressed-tensors, with
what the last needs. Each sample has one quantized matrix, and in its metadata the settings for
config.json and a digest of the float32 values that its maker reads from it."""

import hashlib
import importlib
import json
import sys
import types
from pathlib import Path
from unittest.mock import Mock

import torch
from safetensors.torch import save_file

SOURCES, OUT = Path(sys.argv[1]), Path(__file__).parents[1] / "data" / "quantized"
sys.path.insert(0, str(SOURCES))
ROWS, COLUMNS = 32, 192


def load(name):
    """Passes over the packages' __init__.py, which want CUDA and old versions of transformers."""
    parts = name.split(".")
    for count in range(1, len(parts)):
        package = types.ModuleType(".".join(parts[:count]))
        package.__path__ = [str(SOURCES.joinpath(*parts[:count]))]
        sys.modules.setdefault(package.__name__, package)
    return importlib.import_module(name)


def save(name, settings, parts, weights, stem="x."):
    digest = hashlib.sha256((weights.detach().float() + 0).contiguous().numpy()).hexdigest()[:16]
    parts = {stem + key: part.detach().contiguous() for key, part in parts.items()}
    metadata = {"sample": json.dumps({"settings": settings, "digest": digest})}
    save_file(parts, OUT / f"{name}.safetensors", metadata)


def on_a_grid(bits, groups):
    """A layer whose weights are already quantized, with its scales and zero points."""
    count = int(groups.max()) + 1
    scales = (torch.rand(ROWS, count) + 0.5).half().float()
    zeros = torch.randint(1, 2**bits, (ROWS, count)).float()
    codes = torch.randint(0, 2**bits, (ROWS, COLUMNS))
    linear = torch.nn.Linear(COLUMNS, ROWS, bias=False)
    linear.weight.data = (codes - zeros[:, groups]) * scales[:, groups]
    return linear, scales, zeros


def awq():
    sys.modules["awq.utils.utils"] = Mock(get_best_device=lambda: "cpu")
    gemm = load("awq.modules.linear.gemm")
    linear, scales, zeros = on_a_grid(4, torch.arange(COLUMNS) // 64)
    layer = gemm.WQLinear_GEMM.from_linear(linear, 4, 64, scales=scales.T, zeros=zeros.T)
    weights = gemm.dequantize_gemm(layer.qweight, layer.qzeros, layer.scales.float(), 4, 64)
    settings = {"quant_method": "awq", "bits": 4, "group_size": 64, "version": "gemm"}
    save("awq", settings, layer.state_dict(), weights.T)


def gptq(name, bits, size, act_order=False):
    groups = torch.arange(COLUMNS) // size
    groups = groups[torch.randperm(COLUMNS)] if act_order else groups
    linear, scales, zeros = on_a_grid(bits, groups)
    layer = load("auto_gptq.nn_modules.qlinear.qlinear_cuda").QuantLinear(
        bits, size, COLUMNS, ROWS, bias=False
    )
    layer.pack(linear, scales, zeros, groups.int())
    weights = layer(torch.eye(COLUMNS)).T
    settings = {"quant_method": "gptq", "bits": bits, "group_size": size, "desc_act": act_order}
    save(name, settings, layer.half().state_dict(), weights)


def compressed(name, form, **arguments):
    from compressed_tensors.compressors import BaseCompressor
    from compressed_tensors.quantization import QuantizationArgs, QuantizationScheme
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    weights, args = torch.randn(ROWS, COLUMNS), QuantizationArgs(**arguments)
    scheme = QuantizationScheme(targets=["Linear"], weights=args)
    height, width = args.block_structure or (1, args.group_size or COLUMNS)
    height = ROWS if args.strategy == "tensor" else height
    blocks = weights.view(ROWS // height, height, -1, width)
    state = {"weight": weights}
    if args.strategy == "tensor_group":
        state["weight_global_scale"] = generate_gparam(weights.min(), weights.max())
    state["weight_scale"], state["weight_zero_point"] = calculate_qparams(
        blocks.amin((1, 3)), blocks.amax((1, 3)), args, state.get("weight_global_scale")
    )
    compressor = BaseCompressor.get_value_from_registry(form)
    parts = compressor.compress(state, scheme)
    group = {"weights": json.loads(args.model_dump_json(exclude_none=True))}
    settings = {"quant_method": "compressed-tensors", "format": form, "config_groups": {"g": group}}
    read = compressor.decompress(parts, scheme)["weight"]
    # It gives NVFP4 only in bfloat16, so its own steps are repeated in float32.
    if args.strategy == "tensor_group":
        from compressed_tensors.compressors.nvfp4.helpers import unpack_fp4_from_uint8
        from compressed_tensors.quantization.lifecycle.forward import dequantize

        values = unpack_fp4_from_uint8(parts["weight_packed"], ROWS, COLUMNS, torch.float32)
        scales, factor = parts["weight_scale"].float(), parts["weight_global_scale"]
        rounded, read = read, dequantize(values, scales, args=args, global_scale=factor)
        assert torch.allclose(read, rounded.float(), rtol=0.01)
    save(name, settings, parts, read)


def modelopt():
    sys.modules["modelopt.torch.quantization.backends.utils"] = Mock()
    load("modelopt.torch.quantization.utils.numeric_utils")
    utilities = sys.modules["modelopt.torch.quantization.utils"]
    utilities.fsdp2_aware_weight_update = utilities.patch_fsdp_mp_dtypes = Mock()
    utilities.reduce_amax = lambda values: values.abs().max()
    utilities.reduce_block_padding = lambda values, **_: values
    utilities.reduce_block_amax = lambda values, **_: values.view(ROWS, -1, 16).abs().amax(-1)
    kind = load("modelopt.torch.quantization.qtensor.nvfp4_tensor").NVFP4QTensor
    tensor, scales, factor = kind.quantize(torch.randn(ROWS, COLUMNS), 16)
    read = tensor.dequantize(scale=scales, double_scale=factor, block_sizes={-1: 16})
    parts = {"weight": tensor._quantized_data, "weight_scale": scales, "weight_scale_2": factor}
    save("modelopt-nvfp4", {"quant_algo": "NVFP4"}, parts | {"input_scale": torch.ones(())}, read)


def transformers():
    from transformers.integrations import finegrained_fp8, mxfp4

    settings = {"quant_method": "fp8", "weight_block_size": [16, 64]}
    owner = Mock(quantization_config=Mock(weight_block_size=[16, 64], scale_fmt="float"))
    parts = finegrained_fp8.Fp8Quantize(owner)._quantize_one(
        "x.weight", torch.randn(2, ROWS, COLUMNS)
    )
    read = finegrained_fp8.Fp8Dequantize(owner)._dequantize_one(*parts.values(), torch.float32)
    save("fp8-experts", settings, parts, read, stem="")
    blocks = torch.randint(0, 256, (2, ROWS, COLUMNS // 32, 16), dtype=torch.uint8)
    scales = torch.randint(118, 130, blocks.shape[:-1], dtype=torch.uint8)
    read = mxfp4.convert_moe_packed_tensors(blocks, scales, dtype=torch.float32).transpose(1, 2)
    save("gpt-oss", {"quant_method": "mxfp4"}, {"blocks": blocks, "scales": scales}, read, "x_")


torch.manual_seed(0)
OUT.mkdir(exist_ok=True)
awq()
gptq("gptq-3", 3, 64)
gptq("gptq-4", 4, 128)  # the last group is short
gptq("gptq-4-act-order", 4, 32, act_order=True)
gptq("gptq-8", 8, COLUMNS)
GROUPS = {"num_bits": 4, "strategy": "group", "group_size": 32}
compressed("packed-4", "pack-quantized", **GROUPS)
compressed("packed-4-zeros", "pack-quantized", **GROUPS, symmetric=False)
compressed("packed-8", "pack-quantized", num_bits=8, strategy="channel")
compressed("int8", "int-quantized", num_bits=8, strategy="channel", symmetric=False)
FLOATS = {"num_bits": 8, "type": "float"}
compressed("fp8-tensor", "float-quantized", **FLOATS, strategy="tensor")
compressed("fp8-channel", "float-quantized", **FLOATS, strategy="channel")
compressed("fp8-block", "float-quantized", **FLOATS, strategy="block", block_structure=[16, 64])
FP4 = {"num_bits": 4, "type": "float", "group_size": 16, "scale_dtype": torch.float8_e4m3fn}
compressed("nvfp4", "nvfp4-pack-quantized", **FP4, strategy="tensor_group")
modelopt()
transformers()
