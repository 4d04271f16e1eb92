"""Reads GGUF files and writes them, sound or not. Sizes of blocks come from the `gguf` package."""

import struct
from dataclasses import dataclass

import numpy as np
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, GGUFReader, GGUFValueType, dequantize

VALUE_TYPES = {
    "uint8": GGUFValueType.UINT8,
    "int8": GGUFValueType.INT8,
    "uint16": GGUFValueType.UINT16,
    "int16": GGUFValueType.INT16,
    "uint32": GGUFValueType.UINT32,
    "int32": GGUFValueType.INT32,
    "float32": GGUFValueType.FLOAT32,
    "bool": GGUFValueType.BOOL,
    "uint64": GGUFValueType.UINT64,
    "int64": GGUFValueType.INT64,
    "float64": GGUFValueType.FLOAT64,
}
# Where a block's f16 fields are, if not just at its start.
HALVES = {"Q2_K": [80, 82], "Q3_K": [108], "Q6_K": [208], "IQ1_M": [], "MXFP4": [], "NVFP4": []}
HALVES |= {kind: [0, 2] for kind in ["Q4_1", "Q5_1", "Q4_K", "Q5_K"]}


@dataclass
class Tensor:
    """`data` has the stored rows: floats, or the bytes of blocks."""

    data: np.ndarray
    kind: str = "F32"
    offset: int | None = None  # what the header claims, if not the truth

    @property
    def shape(self):
        block, size = GGML_QUANT_SIZES[GGMLQuantizationType[self.kind]]
        return (*self.data.shape[:-1], self.data.shape[-1] * self.data.itemsize // size * block)


def _string(text):
    data = text.encode() if isinstance(text, str) else text
    return struct.pack("<Q", len(data)) + data


def _value(value):
    """Python's numbers get the types that llama.cpp's converter writes; numpy's keep theirs."""
    if isinstance(value, str | bytes):
        return struct.pack("<I", GGUFValueType.STRING) + _string(value)
    is_list = isinstance(value, list)
    if is_list and all(isinstance(item, str | bytes) for item in value):
        head = struct.pack("<IIQ", GGUFValueType.ARRAY, GGUFValueType.STRING, len(value))
        return head + b"".join(map(_string, value))
    plain = {bool: np.bool_, float: np.float32, int: np.int32 if is_list else np.uint32}
    items = np.asarray(value, plain.get(type(value[0] if is_list else value)))
    kind = VALUE_TYPES[items.dtype.name]
    if items.ndim == 0:
        return struct.pack("<I", kind) + items.tobytes()
    return struct.pack("<IIQ", GGUFValueType.ARRAY, kind, len(items)) + items.tobytes()


def encode(metadata, tensors=(), version=3):
    """Both are dicts, or lists of pairs where a name must come twice. None drops a key."""
    metadata = list(metadata.items() if isinstance(metadata, dict) else metadata)
    metadata = [(key, value) for key, value in metadata if value is not None]
    tensors = list(tensors.items() if isinstance(tensors, dict) else tensors)
    alignment = int(dict(metadata).get("general.alignment", 32)) or 32
    header = bytearray(struct.pack("<4sIQQ", b"GGUF", version, len(tensors), len(metadata)))
    for key, value in metadata:
        header += _string(key) + _value(value)
    data = bytearray()
    for name, tensor in tensors:
        data += bytes(-len(data) % alignment)
        shape = tensor.shape[::-1]
        offset = len(data) if tensor.offset is None else tensor.offset
        header += _string(name) + struct.pack(f"<I{len(shape)}Q", len(shape), *shape)
        header += struct.pack("<IQ", GGMLQuantizationType[tensor.kind], offset)
        data += tensor.data.tobytes()
    return bytes(header + bytes(-len(header) % alignment) + data + bytes(-len(data) % alignment))


def write(path, metadata, tensors=(), version=3):
    path.write_bytes(encode(metadata, tensors, version))
    return path


def read(path):
    """The metadata and the tensors, as `write` takes them."""
    file = GGUFReader(path)
    fields = {key: field for key, field in file.fields.items() if not key.startswith("GGUF.")}
    metadata = {key: field.contents() for key, field in fields.items()}
    for key, field in fields.items():
        if field.types == [GGUFValueType.ARRAY, GGUFValueType.UINT64]:
            metadata[key] = np.uint64(metadata[key])
    return metadata, {t.name: Tensor(t.data, t.tensor_type.name) for t in file.tensors}


def random_blocks(kind, rows, columns, seed=0, scale=1.0):
    """A tensor of any quantized type, with every bit random but for the range of its f16 fields."""
    block, size = GGML_QUANT_SIZES[GGMLQuantizationType[kind]]
    random = np.random.default_rng(seed)
    data = random.integers(0, 256, (rows * columns // block, size), np.uint8)
    for at in HALVES.get(kind, [0]):
        halves = (scale * random.uniform(-2e-4, 2e-4, (len(data), 1))).astype(np.float16)
        data[:, at : at + 2] = halves.view(np.uint8)
    if kind == "IQ1_M":  # the top nibble of its f16
        data[:, 55] = data[:, 55] & 0x8F | 0x10
    if kind == "MXFP4":
        data[:, 0] = 118 + data[:, 0] % 4
    if kind == "NVFP4":
        data[:, :4] &= 0x7F
    return Tensor(data.reshape(rows, -1), kind)


def as_floats(tensors):
    return {
        name: Tensor(dequantize(tensor.data, GGMLQuantizationType[tensor.kind]))
        for name, tensor in tensors.items()
    }
