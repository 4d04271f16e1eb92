"""Models as quantizing tools save them, by rounding to the nearest code.

Each writer takes a matrix, and gives its parts and the float32 values that they stand for."""

import json
import struct

import numpy as np

from support.models import write_folder

TYPES = {"float32": "F32", "float16": "F16", "int32": "I32", "int64": "I64", "uint8": "U8"}
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6], np.float32)
E4M3 = np.array([(i % 8 + 8 * (i > 7)) * 2.0 ** (max(i // 8, 1) - 10) for i in range(127)], "f4")


class Fp8(np.ndarray):
    """Bytes that are E4M3 numbers."""


def write_parts(path, tensors):
    header, offset = {}, 0
    for name, values in tensors.items():
        kind = "F8_E4M3" if isinstance(values, Fp8) else TYPES[values.dtype.name]
        offsets = [offset, offset := offset + values.nbytes]
        header[name] = {"dtype": kind, "shape": values.shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    body = b"".join(values.tobytes() for values in tensors.values())
    path.write_bytes(struct.pack("<Q", len(text)) + text + body)


def nearest(levels, values):
    """The code of each value, with its sign in the top bit, and what that stands for."""
    codes = np.searchsorted((levels[1:] + levels[:-1]) / 2, abs(values))
    signs = (values < 0) << (len(levels) - 1).bit_length()
    return (codes | signs).astype(np.uint8), np.copysign(levels[codes], values)


def words(codes, bits):
    """Packs each row."""
    places = codes.astype(np.uint32).reshape(len(codes), -1, 32 // bits)
    return (places << np.arange(0, 32, bits, dtype=np.uint32)).sum(-1, np.uint32).view(np.int32)


def integers(weights, bits, size, is_symmetric):
    """Codes, scales, zero points and values."""
    groups, top = weights.reshape(len(weights), -1, size), 2**bits - 1
    high = abs(groups).max(-1) if is_symmetric else groups.max(-1).clip(0)
    low = -high if is_symmetric else groups.min(-1).clip(max=0)
    scales = ((high - low) / top).clip(1e-6).astype(np.float16)
    steps = scales.astype(np.float32)
    zeros = (
        np.full_like(steps, (top + 1) / 2) if is_symmetric else np.round(-low / steps).clip(0, top)
    )
    codes = (np.round(groups / steps[..., None]) + zeros[..., None]).clip(0, top)
    values = (codes - zeros[..., None]) * steps[..., None]
    return codes.reshape(weights.shape), scales, zeros, values.reshape(weights.shape)


def awq(weights, size=64):
    codes, scales, zeros, values = integers(weights, 4, size, False)
    order = np.arange(len(weights)).reshape(-1, 4, 2).transpose(0, 2, 1).ravel()
    qweight, qzeros = words(codes[order].T, 4), words(zeros[order].T, 4)
    return {"qweight": qweight, "qzeros": qzeros, "scales": scales.T}, values


def gptq(weights, size=64, bits=4, is_v2=False, act_order=False):
    width = weights.shape[1]
    order = np.random.default_rng(width).permutation(width) if act_order else np.arange(width)
    codes, scales, zeros, values = integers(weights[:, order], bits, size, False)
    back = np.argsort(order)
    ones = np.int32(0 if is_v2 else 0xFFFFFFFF // (2**bits - 1))
    parts = {"qweight": words(codes[:, back], bits).T, "qzeros": words(zeros.T, bits) - ones}
    return parts | {"scales": scales.T, "g_idx": (back // size).astype(np.int32)}, values[:, back]


def packed(weights, size=32, bits=4):
    codes, scales, _, values = integers(weights, bits, size, True)
    parts = {"weight_packed": words(codes, bits), "weight_scale": scales}
    return parts | {"weight_shape": np.array(weights.shape, np.int64)}, values


def fp8(weights):
    """In blocks of 128 by 128, of which the last may be short."""
    rows, columns = (np.arange(0, extent, 128) for extent in weights.shape)
    scales = np.maximum.reduceat(np.maximum.reduceat(abs(weights), rows), columns, 1) / 448
    spread = scales.repeat(128, 0).repeat(128, 1)[: len(weights), : weights.shape[1]]
    codes, levels = nearest(E4M3, weights / spread)
    parts = {"weight": codes.view(Fp8), "weight_scale_inv": scales}
    return parts | {"activation_scale": np.ones((), np.float32)}, levels * spread


def nvfp4(weights):
    """As ModelOpt saves it."""
    factor = np.float32(abs(weights).max() / 6 / 448)
    runs = weights.reshape(len(weights), -1, 16)
    scales, steps = nearest(E4M3, (abs(runs).max(-1) / 6 / factor).clip(E4M3[1]))
    steps = steps[..., None] * factor
    codes, levels = nearest(E2M1, runs / steps)
    parts = {"weight": words(codes.reshape(weights.shape), 4).view(np.uint8)}
    parts |= {"weight_scale": scales.view(Fp8), "weight_scale_2": np.array(factor)}
    return parts, (levels * steps).reshape(weights.shape)


def compressed(*widths):
    groups = [{"weights": {"num_bits": bits, "group_size": size}} for bits, size in widths]
    settings = {"quant_method": "compressed-tensors", "format": "pack-quantized"}
    return settings | {"config_groups": dict(enumerate(groups)), "transform_config": {}}


GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 64, "desc_act": False}
METHODS = {
    "awq": (awq, {"quant_method": "awq", "bits": 4, "group_size": 64, "version": "GEMM"}),
    "gptq": (gptq, GPTQ),
    "gptq-v2": (lambda w: gptq(w, is_v2=True), GPTQ | {"checkpoint_format": "gptq_v2"}),
    "act-order": (lambda w: gptq(w, act_order=True), GPTQ | {"desc_act": True}),
    "packed": (packed, compressed((4, 32))),
    # The shapes of the one kind would also suit the other.
    "mixed": (
        lambda w: packed(w, 32, 8) if len(w) < w.shape[1] else packed(w, 64),
        compressed((8, 32), (4, 64)),
    ),
    "fp8": (fp8, {"quant_method": "fp8", "weight_block_size": [128, 128]}),
    "nvfp4": (nvfp4, {"quant_method": "modelopt", "quant_algo": "NVFP4"}),
}


def quantize(tensors, method):
    """The tensors as they are saved, and as they are meant."""
    saved, meant = {}, dict(tensors)
    for name, weights in tensors.items():
        if not name.endswith("_proj.weight"):
            saved[name] = weights
            continue
        stem = name.removesuffix("weight")
        parts, meant[name] = METHODS[method][0](weights)
        saved |= {stem + key: part for key, part in parts.items()}
        if method == "gptq":  # as AutoGPTQ does; a real bias comes later and replaces it
            saved[stem + "bias"] = np.zeros(len(weights), np.float16)
    return saved, meant


def write_quantized(folder, config, saved, method):
    write_folder(folder, config | {"quantization_config": METHODS[method][1]}, {})
    write_parts(folder / "model.safetensors", saved)
    return folder
