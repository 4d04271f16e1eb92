"""Tiny random models with real families' templates and markers.

Their tokenizer has a token for each byte and no merges, so a text has only one spelling: what such
a model says under a grammar comes back as the same tokens."""

import json

from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers

from support.models import CONTROL_TOKENS, TEMPLATE, write_tiny_model

QWEN_TAGS = [
    f"<{end}{tag}>" for tag in ("tool_call", "tool_response", "think") for end in ("", "/")
]
LLAMA = ["<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>", "<|python_tag|>"]
MISTRAL = ["</s>", "[INST]", "[/INST]", "[TOOL_CALLS]", "[CALL_ID]", "[ARGS]", "[TOOL_RESULTS]"]
GRANITE = ["<|start_of_role|>", "<|end_of_role|>", "<|end_of_text|>", "<|tool_call|>"]
# llama.cpp's copy of SmolLM3's template knows no tools. This one has the habits of the published
# one: it describes calls but ignores `tool_calls` and reasoning, and shows results as the user's.
DESCRIBING = """<|im_start|>system
{{ messages[0].content if messages[0].role == "system" }}
{% for tool in tools or [] %}{{ tool }} is called like this:
<tool_call>
{"name": <function-name>, "arguments": <args-json-object>}
</tool_call>
{% endfor %}<|im_end|>
{% set thought = "<think>\\n\\n</think>\\n" if enable_thinking is false else "" %}
{% set opening = "assistant\\n" + thought %}
{% for m in messages if m.role != "system" %}
<|im_start|>{{ opening if m.role == "assistant" else "user\\n" }}{{ m.content }}<|im_end|>
{% endfor %}
<|im_start|>{{ opening }}"""
# The template's file; its end token; its other control tokens; and added tokens that are text.
FAMILIES = {
    "qwen2.5": ("Qwen-Qwen2.5-7B-Instruct", "<|im_end|>", [], QWEN_TAGS[:2]),
    "qwen3": ("Qwen-Qwen3-0.6B", "<|im_end|>", [], QWEN_TAGS),
    "llama3": ("meta-llama-Llama-3.2-3B-Instruct", "<|eot_id|>", LLAMA, []),
    "nemo": ("mistralai-Mistral-Nemo-Instruct-2407", "</s>", MISTRAL, []),
    "small3.2": ("Mistral-Small-3.2-24B-Instruct-2506", "</s>", MISTRAL, []),
    "ministral3": ("mistralai-Ministral-3-14B-Reasoning-2512", "</s>", MISTRAL, []),
    "granite": ("ibm-granite-granite-3.3-2B-Instruct", "<|end_of_text|>", GRANITE, []),
    "smollm3": ("HuggingFaceTB-SmolLM3-3B", "<|im_end|>", [], QWEN_TAGS),
    "describing": (None, "<|im_end|>", [], QWEN_TAGS),
    "gemma": ("google-gemma-2-2b-it", "<end_of_turn>", ["<start_of_turn>", "<end_of_turn>"], []),
    "chatml": (None, "<|im_end|>", [], []),
}
LFM = ["<|tool_call_start|>", "<|tool_call_end|>"]
NANO = ["<SPECIAL_10>", "<SPECIAL_11>", "<SPECIAL_12>"]
HYBRIDS = {
    "qwen3.5": ("Qwen3.5-4B", "<|im_end|>", [], QWEN_TAGS),
    "coder": ("Qwen3-Coder", "<|im_end|>", [], QWEN_TAGS),
    "nemotron3": ("NVIDIA-Nemotron-3-Nano-30B-A3B-BF16", "<|im_end|>", [], QWEN_TAGS),
    "nano2": ("NVIDIA-Nemotron-Nano-v2", "<SPECIAL_12>", NANO, []),
    "lfm2": ("LFM2-8B-A1B", "<|im_end|>", LFM, []),
    "lfm2.5": ("LFM2.5-8B-A1B", "<|im_end|>", [], LFM + QWEN_TAGS[4:]),
    "lfm3": ("LFM3", "<|im_end|>", QWEN_TAGS[:2], QWEN_TAGS[4:]),
    "granite4": ("ibm-granite-granite-4.0", "<|end_of_text|>", GRANITE[:3], QWEN_TAGS),
}
GEMMA4 = [f"<|{name}>" for name in ("turn", "channel", "tool", "tool_call", "tool_response")]
GEMMA4 += [f"<{token[2:-1]}|>" for token in GEMMA4] + ['<|"|>', "<|think|>"]
HARMONY = [
    f"<|{n}|>" for n in ("start", "channel", "constrain", "message", "end", "call", "return")
]
CHANNELLED = {
    "gemma4": ("google-gemma-4-31B-it", "<turn|>", GEMMA4, []),
    "gpt-oss": ("openai-gpt-oss-120b", "<|return|>", HARMONY, []),
}
FAMILIES |= HYBRIDS | CHANNELLED


def byte_tokenizer(family):
    _, _, controls, tags = FAMILIES[family]
    names = CONTROL_TOKENS + sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({name: index for index, name in enumerate(names)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(CONTROL_TOKENS + controls)
    tokenizer.add_tokens([AddedToken(tag, normalized=False) for tag in tags])
    return tokenizer


def write_tool_files(folder, family, peer_models=None):
    """The tokenizer and the template, without weights."""
    template, end, _, _ = FAMILIES[family]
    folder.mkdir(exist_ok=True)
    byte_tokenizer(family).save(str(folder / "tokenizer.json"))
    config = {"bos_token": "<|im_start|>", "eos_token": end, "chat_template": TEMPLATE}
    if template:
        config["chat_template"] = (peer_models / "templates" / f"{template}.jinja").read_text()
    elif family == "describing":
        config["chat_template"] = DESCRIBING
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def write_tool_model(folder, family, peer_models=None):
    end = byte_tokenizer(family).token_to_id(FAMILIES[family][1])
    write_tiny_model(folder, vocab_size=288, eos_token_id=end)
    return write_tool_files(folder, family, peer_models)


def function(name, properties, **more):
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    schema["additionalProperties"] = False
    described = {"name": name, "description": "It helps.", "parameters": schema}
    return {"type": "function", "function": described | more}


# Whatever is drawn, the arguments are short.
LOOK = function("look", {"zone": {"enum": ["añil", 'a "b"\n']}, "at": {"enum": [1.5, 2]}})
WAIT = function("wait", {"long": {"type": "boolean"}})
