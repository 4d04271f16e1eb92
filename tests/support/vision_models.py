"""Tiny random checkpoints of Gemma 3, Gemma 4 and Qwen3.5 with their image encoders.

The processors' files have the published form, and the tensors the published names."""

import numpy as np

from support import gemma4_models, hybrid_models
from support.media_models import Tensors, parts_template, tokenizer_with, write_folder
from support.models import GEMMA, TINY_CONFIG, changed, random_tensors

TURNS = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\nCONTENT<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
VOCABULARY = 544  # with room for the control tokens
HALVES = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
RESCALING = {"do_rescale": True, "do_resize": True, "rescale_factor": 1 / 255}
GEMMA3_TOKENS = ["<pad>", "<start_of_image>", "<end_of_image>", "<image_soft_token>"]
GEMMA4_TOKENS = ["<|image>", "<image|>", "<|image|>", "<|audio>", "<audio|>", "<|audio|>"]
QWEN_TOKENS = ["<|vision_start|>", "<|vision_end|>", "<|image_pad|>"]


def filled_tokenizer(tokens):
    """llama.cpp's converter drops the embeddings of Gemma that have no token."""
    n_unused = VOCABULARY - tokenizer_with(tokens).get_vocab_size()
    return tokenizer_with(tokens + [f"<unused{index}>" for index in range(n_unused)])


def write_seeing(folder, tensors, tokenizer, tag, **files):
    names = {"bos_token": "<|im_start|>", "eos_token": "<|im_end|>"}
    names["tokenizer_class"] = "PreTrainedTokenizerFast"
    names["chat_template"] = parts_template(TURNS, tag)
    return write_folder(folder, tensors, tokenizer, tokenizer_config=names, **files)


def write_seeing_gemma3(folder, seed=0, vision=None, pictures=None):
    """A picture is 81 tokens, which is more than a page and than the window."""
    vision = {
        "model_type": "siglip_vision_model",
        "hidden_size": 72,
        "intermediate_size": 112,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "image_size": 72,
        "patch_size": 4,
        "vision_use_head": False,
    } | (vision or {})
    text = changed(TINY_CONFIG | GEMMA, {"architectures": None, "hidden_act": None})
    text |= {"vocab_size": VOCABULARY, "tie_word_embeddings": True, "sliding_window_pattern": 6}
    text |= {"num_hidden_layers": 6, "query_pre_attn_scalar": 48, "rope_local_base_freq": 1e4}
    tokenizer, t = filled_tokenizer(GEMMA3_TOKENS), Tensors(seed)
    t.update({f"language_model.{name}": values for name, values in random_tensors(text).items()})
    t.siglip("vision_tower.vision_model", vision)
    size, side = vision["hidden_size"], vision["image_size"]
    t["multi_modal_projector.mm_soft_emb_norm.weight"] = t.random((size,), 0.29)
    t["multi_modal_projector.mm_input_projection_weight"] = t.random((size, 128), 4 / size**0.5)
    config = {
        "architectures": ["Gemma3ForConditionalGeneration"],
        "model_type": "gemma3",
        "text_config": text,
        "vision_config": vision,
        "mm_tokens_per_image": 81,
        "image_token_index": tokenizer.token_to_id("<image_soft_token>"),
    }
    unset = ["do_convert_rgb", "do_pan_and_scan", "pan_and_scan_max_num_crops"]
    unset += ["pan_and_scan_min_crop_size", "pan_and_scan_min_ratio_to_activate"]
    processor = HALVES | RESCALING | dict.fromkeys(unset)
    processor |= {"image_processor_type": "Gemma3ImageProcessor", "image_seq_length": 81}
    processor |= {"do_normalize": True, "resample": 2, "size": {"height": side, "width": side}}
    files = {"config": config, "preprocessor_config": processor | (pictures or {})}
    return write_seeing(folder, t, tokenizer, "<start_of_image>", **files)


def gemma4_tower(t, vision):
    tower, size, inner = "model.vision_tower", vision["hidden_size"], vision["intermediate_size"]
    t.linear(f"{tower}.patch_embedder.input_proj", size, 3 * vision["patch_size"] ** 2, bias=False)
    table = (2, vision["position_embedding_size"], size)
    t[f"{tower}.patch_embedder.position_embedding_table"] = t.random(table, 0.25)
    products = {f"self_attn.{kind}_proj": (size, size) for kind in "qkvo"}
    products |= {"mlp.gate_proj": (inner, size), "mlp.up_proj": (inner, size)}
    products |= {"mlp.down_proj": (size, inner)}
    norms = ["input", "post_attention", "pre_feedforward", "post_feedforward"]
    for index in range(vision["num_hidden_layers"]):
        layer = f"{tower}.encoder.layers.{index}"
        for number, (name, shape) in enumerate(products.items()):
            t.linear(f"{layer}.{name}.linear", *shape, bias=False)
            bounds = {"input_min": -1.25, "input_max": 1 + number / 8}
            bounds |= {"output_min": -1 - number / 8, "output_max": 1.5 if number else np.inf}
            for bound, value in bounds.items() if vision["use_clipped_linears"] else ():
                t[f"{layer}.{name}.{bound}"] = np.array(value, np.float32)
        for name in norms:
            t[f"{layer}.{name}_layernorm.weight"] = 1 + t.random((size,), 0.29)
        for name, gain in (("q_norm", 0.25), ("k_norm", 1)):  # no score is scaled
            t[f"{layer}.self_attn.{name}.weight"] = gain * (
                1 + t.random((vision["head_dim"],), 0.29)
            )
    if vision["standardize"]:
        t[f"{tower}.std_bias"] = t.random((size,), 4)
        t[f"{tower}.std_scale"] = 1 + t.random((size,), 0.29)


def gemma4_embedder(t, vision):
    name, size = "model.vision_embedder", vision["mm_embed_dim"]
    t.norm(f"{name}.patch_ln1", 3 * vision["model_patch_size"] ** 2)
    t.linear(f"{name}.patch_dense", size, 3 * vision["model_patch_size"] ** 2)
    t.norm(f"{name}.patch_ln2", size)
    t[f"{name}.pos_embedding"] = t.random((vision["mm_posemb_size"], 2, size), 0.5)
    t.norm(f"{name}.pos_norm", size)


def gemma4_vision(size):
    shared = {"patch_size": 4, "pooling_kernel_size": 3, "rms_norm_eps": 1e-6}
    if size == "12b":
        sizes = {"mm_embed_dim": 128, "output_proj_dims": 128, "mm_posemb_size": 1120}
        return shared | sizes | {"model_type": "gemma4_unified_vision", "model_patch_size": 12}
    is_small = size.startswith("e")
    return shared | {
        "model_type": "gemma4_vision",
        "hidden_size": 64 if is_small else 48,
        "head_dim": 64 if is_small else 24,
        **dict.fromkeys(["num_attention_heads", "num_key_value_heads"], 1 if is_small else 2),
        "intermediate_size": 104,
        "num_hidden_layers": 2,
        "hidden_activation": "gelu_pytorch_tanh",
        "position_embedding_size": 3400,
        "rope_parameters": {"rope_theta": 100.0, "rope_type": "default"},
        "use_clipped_linears": is_small,
        "standardize": not is_small,
    }


def write_seeing_gemma4(folder, size, seed=0, pictures=None, tensors=(), config=(), processor=()):
    """One of GEMMA4_SIZES. The last three add to the checkpoint, config.json and the processor."""
    text, vision = (
        gemma4_models.GEMMA4_SIZES[size] | {"vocab_size": VOCABULARY},
        gemma4_vision(size),
    )
    text |= {"vocab_size_per_layer_input": VOCABULARY}
    outer, decoder = gemma4_models.wrapped(text, gemma4_models.gemma4_tensors(text))
    tokenizer, t = filled_tokenizer(GEMMA4_TOKENS), Tensors(seed)
    t.update(decoder | dict(tensors))
    (gemma4_embedder if size == "12b" else gemma4_tower)(t, vision)
    width = vision.get("hidden_size", 128)
    t.linear("model.embed_vision.embedding_projection", 128, width, bias=False, gain=2.0)
    outer |= {"vision_config": vision, "audio_config": None}
    outer |= {
        f"{kind}_token_id": tokenizer.token_to_id(f"<|{kind}|>") for kind in ("image", "audio")
    }
    settings = RESCALING | {"do_convert_rgb": True, "do_normalize": False, "resample": 3}
    settings |= {"image_mean": [0.0] * 3, "image_std": [1.0] * 3, "max_soft_tokens": 280}
    settings |= {"patch_size": 4, "pooling_kernel_size": 3} | (pictures or {})
    files = {"config": outer | dict(config)}
    files["processor_config"] = {"image_processor": settings} | dict(processor)
    return write_seeing(folder, t, tokenizer, "{{ '<|' ~ part.type ~ '|>' }}", **files)


def write_seeing_qwen(folder, name="qwen3.5", seed=0, vision=None, pictures=None):
    """`name` is one of HYBRIDS. A picture is at least 64 tokens."""
    text = hybrid_models.HYBRIDS[name] | {"vocab_size": VOCABULARY}
    outer, decoder = hybrid_models.with_vision(text, hybrid_models.hybrid_tensors(text))
    vision = {
        "depth": 2,
        "hidden_size": 48,
        "intermediate_size": 80,
        "num_heads": 2,
        "patch_size": 16,
        "spatial_merge_size": 2,
        "temporal_patch_size": 2,
        "num_position_embeddings": 36,
        "out_hidden_size": 128,
        "in_channels": 3,
        "hidden_act": "gelu_pytorch_tanh",
        "deepstack_visual_indexes": [],
    } | (vision or {})
    tower, size, inner = "model.visual", vision["hidden_size"], vision["intermediate_size"]
    tokenizer, t = filled_tokenizer(QWEN_TOKENS), Tensors(seed)
    t.update(decoder)
    t.linear(f"{tower}.patch_embed.proj", size, 3, 2, 16, 16)
    t[f"{tower}.pos_embed.weight"] = t.random((36, size), 0.5)
    for layer in (f"{tower}.blocks.{index}" for index in range(vision["depth"])):
        t.norm(f"{layer}.norm1", size)
        t.linear(f"{layer}.attn.qkv", 3 * size, size, gain=1.5)
        t.linear(f"{layer}.attn.proj", size, size)
        t.norm(f"{layer}.norm2", size)
        t.linear(f"{layer}.mlp.linear_fc1", inner, size)
        t.linear(f"{layer}.mlp.linear_fc2", size, inner)
    t.norm(f"{tower}.merger.norm", size)
    t.linear(f"{tower}.merger.linear_fc1", 4 * size, 4 * size)
    t.linear(f"{tower}.merger.linear_fc2", 128, 4 * size, gain=0.5)
    outer |= {"vision_config": vision, "image_token_id": tokenizer.token_to_id("<|image_pad|>")}
    outer["text_config"]["mtp_num_hidden_layers"] = 0
    processor = HALVES | {"size": {"longest_edge": 16777216, "shortest_edge": 65536}}
    processor |= {"patch_size": 16, "temporal_patch_size": 2, "merge_size": 2}
    processor |= {"image_processor_type": "Qwen2VLImageProcessorFast"} | (pictures or {})
    tag = "<|vision_start|><|image_pad|><|vision_end|>"
    return write_seeing(folder, t, tokenizer, tag, config=outer, preprocessor_config=processor)


def write_seeing_model(folder, name, **options):
    """ "gemma3", one of GEMMA4_SIZES, or a Qwen3.5 of HYBRIDS."""
    if name == "gemma3":
        return write_seeing_gemma3(folder, **options)
    write = write_seeing_qwen if name.startswith("qwen") else write_seeing_gemma4
    return write(folder, name, **options)
