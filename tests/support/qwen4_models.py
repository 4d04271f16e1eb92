"""Tiny random Qwen4 models. Their attention turns sparse at the 68th token, not the 2,052nd."""

from itertools import count, islice

import numpy as np

from support.hybrid_models import QWEN, QWEN_EXPERTS, Tensors, qwen_layer, with_vision
from support.models import changed, write_folder

DENSE = changed(QWEN, {"attn_output_gate": None, "full_attention_interval": None}) | {
    "architectures": ["Qwen4ForCausalLM"],
    "model_type": "qwen4_text",
    "num_hidden_layers": 3,
    "layer_types": ["linear_attention", "linear_attention", "full_attention"],
    "num_attention_heads": 3,
    "hc_count": 4,
    "hc_lowrank": 40,
    "indexer_n_heads": 8,
    "indexer_kv_heads": 1,
    "indexer_head_dim": 32,
    "indexer_budget": 64,
    "indexer_compress_ratio": 4,
}
MOE = changed(DENSE | QWEN_EXPERTS, {"intermediate_size": None}) | {
    "architectures": ["Qwen4MoeForCausalLM"],
    "model_type": "qwen4_moe_text",
    "ple_layer_ids": [2],
    "ple_embed_dim": 128,
    "ple_conv_kernel_size": 4,
    "ngram_size": 3,
    "heads_per_ngram": 2,
    "ngram_vocab_size_base": 200,
    "make_ngram_vocab_size_divisible_by": 8,
    "split_ngram_parts": 3,
}
FLASH_NEXT = MOE | {
    "architectures": ["Qwen4ExpForCausalLM"],
    "model_type": "qwen4_exp_text",
    "output_gate_type": "sigmoid",
}
QWEN4 = {"dense": DENSE, "moe": MOE, "flash-next": FLASH_NEXT}
NGRAMS = "model.layers.1.ple.ple_embedding"  # what the names of the table and its constants follow


def streams(t, name, adds=True):
    n, rank = t.config["hc_count"], t.config["hc_lowrank"]
    t.norm(f"{name}.hc_norm", n * t.hidden)
    t.linear(f"{name}.input_mix_weight_down", rank, n * t.hidden, n)
    t.linear(f"{name}.input_mix_weight_up", n * t.hidden, rank, 2.0)
    t[f"{name}.hc_norm.weight"] += 1  # since the gates halve the streams
    if adds:
        t.linear(f"{name}.block_inject_weight", n, n * t.hidden, n / 2)


def indexer(t, name):
    size = t.config["indexer_head_dim"]
    t.linear(f"{name}.index_qk_proj", (t.config["indexer_n_heads"] + 1) * size)
    t.norm(f"{name}.q_layernorm", size)
    t.norm(f"{name}.k_layernorm", size)


def ngram_table(t, name):
    config = t.config
    n_heads = (config["ngram_size"] - 1) * config["heads_per_ngram"]
    primes = (n for n in count(config["ngram_vocab_size_base"]) if all(n % d for d in range(2, n)))
    sizes = np.int64(list(islice(primes, n_heads)))
    t[f"{name}.ngram_heads_vocab_sizes"] = sizes
    t[f"{name}.ngram_heads_offsets"] = np.cumsum(sizes) - sizes
    bits = np.random.PCG64(5).random_raw(config["ngram_size"])
    t[f"{name}.layer_multipliers"] = (bits >> np.uint64(19)).astype(np.int64) | 1
    n_rows = sizes.sum() + -sizes.sum() % config["make_ngram_vocab_size_divisible_by"]
    table = t.values((n_rows, config["ple_embed_dim"] // n_heads), 1)
    for index, shard in enumerate(np.array_split(table, config["split_ngram_parts"])):
        t[f"{name}.ngram_embedding.shard_{index}.weight"] = shard


def ngrams(t, name):
    width, inputs = t.config["hc_count"] * t.hidden, t.config["ple_embed_dim"]
    ngram_table(t, f"{name}.ple_embedding")
    t.linear(f"{name}.key_proj", width, inputs)
    t.linear(f"{name}.value_proj", t.hidden, inputs)
    for norm in "key", "query", "conv":
        t.norm(f"{name}.norm_{norm}", width)
    t.convolution(f"{name}.conv1d", width, t.config["ple_conv_kernel_size"])


def qwen4_tensors(config, seed=0):
    t = Tensors(config, seed)
    t.ends("model.embed_tokens", "model.norm")
    del t["model.norm.weight"]
    streams(t, "model.hyper_connection_mixer", adds=False)
    for index, kind in enumerate(config["layer_types"]):
        name, attends = f"model.layers.{index}", kind != "linear_attention"
        qwen_layer(t, name, attends, False)
        del t[f"{name}.input_layernorm.weight"], t[f"{name}.post_attention_layernorm.weight"]
        streams(t, f"{name}.attn_hyper_connection")
        streams(t, f"{name}.mlp_hyper_connection")
        if attends:
            indexer(t, f"{name}.self_attn.indexer")
        if index + 1 in config.get("ple_layer_ids", []):
            ngrams(t, f"{name}.ple")
    return t


def write_tiny_qwen4(folder, name, has_vision=False, **changes):
    """Writes the folder of one of QWEN4. `changes` are as in write_tiny_model."""
    config = changed(QWEN4[name], changes)
    model = config, qwen4_tensors(config)
    return write_folder(folder, *(with_vision(*model) if has_vision else model))
