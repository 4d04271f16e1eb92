"""Tiny random hybrid models, with the settings and the tensor names of the published ones.

Their memory is long: some heads keep most of their state for hundreds of tokens. With the usual
initialization a state is forgotten so fast that a fault in it hides."""

import numpy as np

from support.models import GRANITE, TINY_CONFIG, changed, random_values, write_folder

BASE = changed(TINY_CONFIG, {"intermediate_size": 192, "num_hidden_layers": 4})
QWEN = BASE | {
    "architectures": ["Qwen3_5ForCausalLM"],
    "model_type": "qwen3_5_text",
    "head_dim": 64,
    "rope_theta": None,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 10000.0,
        "partial_rotary_factor": 0.25,
        "mrope_interleaved": True,
        "mrope_section": [3, 3, 2],
    },
    "attn_output_gate": True,
    "full_attention_interval": 4,
    "linear_conv_kernel_dim": 4,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 8,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
}
QWEN_EXPERTS = {
    "linear_num_value_heads": 6,
    "num_experts": 8,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 64,
    "shared_expert_intermediate_size": 96,
}
GRANITE_4 = (BASE | GRANITE) | {
    "architectures": ["GraniteMoeHybridForCausalLM"],
    "model_type": "granitemoehybrid",
    "layer_types": ["mamba", "attention", "mamba", "mamba"],
    "position_embedding_type": "nope",
    "num_local_experts": 0,
    "num_experts_per_tok": 0,
    "shared_intermediate_size": 192,
    "mamba_expand": 2,
    "mamba_n_heads": 8,
    "mamba_d_head": 32,
    "mamba_n_groups": 1,
    "mamba_d_state": 32,
    "mamba_d_conv": 4,
    "mamba_conv_bias": True,
    "mamba_chunk_size": 32,
}
NEMOTRON = BASE | {
    "architectures": ["NemotronHForCausalLM"],
    "model_type": "nemotron_h",
    "num_hidden_layers": 5,
    "hybrid_override_pattern": "M-*M-",
    "head_dim": 48,
    "hidden_act": None,
    "rms_norm_eps": None,
    "layer_norm_epsilon": 0.01,
    "mamba_num_heads": 4,
    "mamba_head_dim": 80,
    "n_groups": 2,
    "ssm_state_size": 32,
    "conv_kernel": 4,
    "chunk_size": 32,
    "time_step_limit": [0.0, float("inf")],
}
LFM = BASE | {
    "architectures": ["Lfm2ForCausalLM"],
    "model_type": "lfm2",
    "layer_types": ["conv", "conv", "full_attention", "conv"],
    "hidden_act": None,
    "rms_norm_eps": None,
    "norm_eps": 0.01,
    "conv_L_cache": 3,
    "conv_bias": False,
}
SIGMOID_EXPERTS = {"num_experts_per_tok": 3, "moe_intermediate_size": 64, "norm_topk_prob": True}
HYBRIDS = {
    "qwen3.5": QWEN,
    "qwen3.5-moe": (QWEN | QWEN_EXPERTS)
    | {"architectures": ["Qwen3_5MoeForCausalLM"], "model_type": "qwen3_5_moe_text"}
    | {"intermediate_size": None},
    "qwen3-next": (QWEN | QWEN_EXPERTS)
    | {"architectures": ["Qwen3NextForCausalLM"], "model_type": "qwen3_next"}
    | {"rope_parameters": None, "rope_theta": 10000.0, "partial_rotary_factor": 0.25},
    "granite4": GRANITE_4,
    "granite4-moe": GRANITE_4
    | {"num_local_experts": 8, "num_experts_per_tok": 3, "intermediate_size": 64},
    "nemotron": NEMOTRON,
    "nemotron-moe": (NEMOTRON | SIGMOID_EXPERTS)
    | {"hybrid_override_pattern": "MEM*E", "n_routed_experts": 8, "n_shared_experts": 1}
    | {"moe_shared_expert_intermediate_size": 96, "routed_scaling_factor": 2.5}
    | {"n_group": 1, "topk_group": 1},
    "lfm2": LFM
    | {"intermediate_size": None, "block_ff_dim": 200, "block_auto_adjust_ff_dim": True}
    | {"block_ffn_dim_multiplier": 1.25, "block_multiple_of": 64},
    "lfm2-moe": (LFM | SIGMOID_EXPERTS)
    | {"architectures": ["Lfm2MoeForCausalLM"], "model_type": "lfm2_moe"}
    | {"num_experts": 8, "num_dense_layers": 2, "use_expert_bias": True}
    | {"tie_word_embeddings": True},
}
STEADY = 16  # the first values of all embeddings are the same, which layers can use as a bias


class Tensors(dict):
    """Makes a model's tensors, scaled so that every part of it moves the logits."""

    def __init__(self, config, seed):
        self.config, self.hidden, self.values = config, config["hidden_size"], random_values(seed)
        self.gain = 0 if config["model_type"].startswith("qwen") else 1

    def norm(self, name, size=None, gain=None):
        mean = self.gain if gain is None else gain
        self[f"{name}.weight"] = mean + self.values((size or self.hidden,), 0.29)

    def linear(self, name, rows, columns=None, gain=1.0, bias=False):
        columns = columns or self.hidden
        self[f"{name}.weight"] = self.values((rows, columns), gain / columns**0.5)
        if bias:
            self[f"{name}.bias"] = self.values((rows,), 0.25)

    def ends(self, embeddings, norm):
        self[f"{embeddings}.weight"] = self.values((self.config["vocab_size"], self.hidden), 0.5)
        self[f"{embeddings}.weight"][:, :STEADY] = 0.5
        self.norm(norm)
        if self.config["tie_word_embeddings"]:  # so that no token just predicts itself
            self[f"{norm}.weight"] -= 1
        else:
            self.linear("lm_head", self.config["vocab_size"], gain=2.0)

    def attention(self, name, output="o_proj", norms=(), has_gate=False):
        n_heads, bias = self.config["num_attention_heads"], self.config.get("attention_bias")
        head = self.config.get("head_dim", self.hidden // n_heads)
        keys = head * self.config["num_key_value_heads"]
        self.linear(f"{name}.q_proj", (1 + has_gate) * n_heads * head, gain=1.5, bias=bias)
        self.linear(f"{name}.k_proj", keys, gain=1.5, bias=bias)
        self.linear(f"{name}.v_proj", keys, bias=bias)
        self.linear(f"{name}.{output}", self.hidden, n_heads * head, bias=bias)
        for norm in norms:
            self.norm(f"{name}.{norm}", head)

    def feed_forward(self, name, size, inputs=("gate_proj", "up_proj"), output="down_proj"):
        for part in inputs:
            self.linear(f"{name}.{part}", size)
        self.linear(f"{name}.{output}", self.hidden, size, 0.5)

    def stacked_experts(self, gate_up, down, count, size):
        self[gate_up] = self.values((count, 2 * size, self.hidden), self.hidden**-0.5)
        self[down] = self.values((count, self.hidden, size), size**-0.5)

    def convolution(self, name, channels, taps, bias=False):
        self[f"{name}.weight"] = self.values((channels, 1, taps), taps**-0.5)
        if bias:
            self[f"{name}.bias"] = self.values((channels,), 0.25)

    def decays(self, name, n_heads):
        """From a memory of a few tokens to one of a thousand, in no order."""
        order = np.argsort(self.values((n_heads,), 1), kind="stable")
        self[f"{name}.A_log"] = np.float32(np.round(-6 + 5 * order / max(n_heads - 1, 1), 0))
        self[f"{name}.dt_bias"] = self.values((n_heads,), 0.5) - 1

    def mamba(self, name, n_heads, head, n_groups, state, taps, bias):
        channels = n_heads * head + 2 * n_groups * state
        self.linear(f"{name}.in_proj", n_heads * head + channels + n_heads)
        self.convolution(f"{name}.conv1d", channels, taps, bias)
        self.decays(name, n_heads)
        self[f"{name}.D"] = 2 + self.values((n_heads,), 1)
        self.norm(f"{name}.norm", n_heads * head)
        self.linear(f"{name}.out_proj", self.hidden, n_heads * head, 0.5)

    def delta_net(self, name):
        config = self.config
        n_heads, size = config["linear_num_value_heads"], config["linear_value_head_dim"]
        n_key_heads = config["linear_num_key_heads"]
        channels = 2 * n_key_heads * config["linear_key_head_dim"] + n_heads * size
        a, b = (self.values((n_heads, self.hidden), self.hidden**-0.5) for _ in "ab")
        b[:, :STEADY] -= 0.25  # so that a token overwrites little
        if config["model_type"] == "qwen3_next":
            self.linear(f"{name}.in_proj_qkvz", channels + n_heads * size)
            groups = [part.reshape(n_key_heads, -1, self.hidden) for part in (b, a)]
            self[f"{name}.in_proj_ba.weight"] = np.concatenate(groups, 1).reshape(-1, self.hidden)
        else:
            self.linear(f"{name}.in_proj_qkv", channels)
            self.linear(f"{name}.in_proj_z", n_heads * size)
            self[f"{name}.in_proj_a.weight"], self[f"{name}.in_proj_b.weight"] = a, b
        self.convolution(f"{name}.conv1d", channels, config["linear_conv_kernel_dim"])
        self.decays(name, n_heads)
        self.norm(f"{name}.norm", size, gain=1)
        self.linear(f"{name}.out_proj", self.hidden, n_heads * size, 0.5)


def qwen_layer(t, name, attends, is_dense):
    config = t.config
    t.norm(f"{name}.input_layernorm")
    if attends:
        t.attention(f"{name}.self_attn", norms=["q_norm", "k_norm"], has_gate=True)
    else:
        t.delta_net(f"{name}.linear_attn")
    t.norm(f"{name}.post_attention_layernorm")
    if is_dense or "num_experts" not in config:
        t.feed_forward(f"{name}.mlp", config["intermediate_size"])
        return
    count, size, experts = (
        config["num_experts"],
        config["moe_intermediate_size"],
        f"{name}.mlp.experts",
    )
    t.linear(f"{name}.mlp.gate", count, gain=2.0)
    if config["model_type"] == "qwen3_next":
        for expert in range(count):
            t.feed_forward(f"{experts}.{expert}", size)
    else:
        t.stacked_experts(f"{experts}.gate_up_proj", f"{experts}.down_proj", count, size)
    t.feed_forward(f"{name}.mlp.shared_expert", config["shared_expert_intermediate_size"])
    t.linear(f"{name}.mlp.shared_expert_gate", 1)


def qwen(t):
    """It has a layer for multi-token prediction, as all releases do."""
    config = t.config
    t.ends("model.embed_tokens", "model.norm")
    for index in range(config["num_hidden_layers"]):
        attends = (index + 1) % config["full_attention_interval"] == 0
        if "layer_types" in config:
            attends = config["layer_types"][index] == "full_attention"
        qwen_layer(t, f"model.layers.{index}", attends, index in config.get("mlp_only_layers", []))
    qwen_layer(t, "mtp.layers.0", True, False)
    t.linear("mtp.fc", t.hidden, 2 * t.hidden)
    for norm in "norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden":
        t.norm(f"mtp.{norm}")


def granite(t):
    config = t.config
    t.ends("model.embed_tokens", "model.norm")
    for index, kind in enumerate(config["layer_types"]):
        name = f"model.layers.{index}"
        t.norm(f"{name}.input_layernorm")
        if kind == "attention":
            t.attention(f"{name}.self_attn")
        else:
            keys = "n_heads", "d_head", "n_groups", "d_state", "d_conv", "conv_bias"
            t.mamba(f"{name}.mamba", *(config[f"mamba_{key}"] for key in keys))
        t.norm(f"{name}.post_attention_layernorm")
        t.linear(f"{name}.shared_mlp.input_linear", 2 * config["shared_intermediate_size"])
        t.linear(f"{name}.shared_mlp.output_linear", t.hidden, config["shared_intermediate_size"])
        if count := config["num_local_experts"]:
            t.linear(f"{name}.block_sparse_moe.router.layer", count, gain=2.0)
            stacks = (f"{name}.block_sparse_moe.{end}_linear.weight" for end in ("input", "output"))
            t.stacked_experts(*stacks, count, config["intermediate_size"])


def nemotron(t):
    config = t.config
    t.ends("backbone.embeddings", "backbone.norm_f")
    for index, letter in enumerate(config["hybrid_override_pattern"]):
        t.norm(f"backbone.layers.{index}.norm")
        name = f"backbone.layers.{index}.mixer"
        if letter == "*":
            t.attention(name)
        elif letter == "M":
            keys = "mamba_num_heads", "mamba_head_dim", "n_groups", "ssm_state_size", "conv_kernel"
            t.mamba(name, *(config[key] for key in keys), config.get("use_conv_bias", True))
        elif letter == "-":
            t.feed_forward(name, config["intermediate_size"], ["up_proj"])
        else:
            count = config["n_routed_experts"]
            t.linear(f"{name}.gate", count, gain=2.0)
            t[f"{name}.gate.e_score_correction_bias"] = t.values((count,), 0.125)
            for expert in range(count):
                t.feed_forward(
                    f"{name}.experts.{expert}", config["moe_intermediate_size"], ["up_proj"]
                )
                t[f"{name}.experts.{expert}.down_proj.weight"] /= 2  # as they are scaled up
            size = config["moe_shared_expert_intermediate_size"]
            t.feed_forward(f"{name}.shared_experts", size, ["up_proj"])


def lfm(t):
    config = t.config
    t.ends("model.embed_tokens", "model.embedding_norm")
    for index in range(config["num_hidden_layers"]):
        name = f"model.layers.{index}"
        t.norm(f"{name}.operator_norm")
        listed = config.get("full_attn_idxs")
        if index in listed if listed else config["layer_types"][index] != "conv":
            t.attention(f"{name}.self_attn", "out_proj", ["q_layernorm", "k_layernorm"])
        else:
            t.linear(f"{name}.conv.in_proj", 3 * t.hidden)
            t.convolution(f"{name}.conv.conv", t.hidden, config["conv_L_cache"])
            t.linear(f"{name}.conv.out_proj", t.hidden, gain=0.25)
        t.norm(f"{name}.ffn_norm")
        name += ".feed_forward"
        if index < config.get("num_dense_layers", index + 1):
            t.feed_forward(name, BASE["intermediate_size"], ["w1", "w3"], "w2")
            continue
        t.linear(f"{name}.gate", config["num_experts"], gain=2.0)
        if config["use_expert_bias"]:
            t[f"{name}.expert_bias"] = t.values((config["num_experts"],), 0.125)
        for expert in range(config["num_experts"]):
            size = config["moe_intermediate_size"]
            t.feed_forward(f"{name}.experts.{expert}", size, ["w1", "w3"], "w2")


def hybrid_tensors(config, seed=0):
    tensors = Tensors(config, seed)
    makers = (qwen, granite, nemotron, lfm)
    next(make for make in makers if config["model_type"].startswith(make.__name__))(tensors)
    return tensors


def with_vision(config, tensors):
    """Qwen3.5 as it is published: inside a model with an image encoder, of which this has a bit."""
    outer = {
        "architectures": [config["architectures"][0].replace("CausalLM", "ConditionalGeneration")],
        "model_type": config["model_type"].removesuffix("_text"),
        "text_config": changed(config, {"architectures": None, "mtp_num_hidden_layers": 1}),
        "vision_config": {"depth": 1},
        "tie_word_embeddings": config["tie_word_embeddings"],
    }
    renamed = {name.replace("model.", "model.language_model."): t for name, t in tensors.items()}
    return outer, renamed | {"model.visual.patch_embed.proj.weight": np.ones((4, 3, 2, 2, 2))}


def write_tiny_hybrid(folder, name, dtype="BF16", seed=0, has_vision=False, **changes):
    """Writes the folder of one of HYBRIDS. `changes` are as in write_tiny_model."""
    config = changed(HYBRIDS[name], changes)
    model = config, hybrid_tensors(config, seed)
    return write_folder(folder, *(with_vision(*model) if has_vision else model), dtype)
