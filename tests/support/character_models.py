"""Tokenizers in the layouts that transformers gives to SentencePiece's models."""

import json
from functools import cache

from tokenizers import AddedToken, Tokenizer, decoders, models, processors, trainers
from tokenizers.normalizers import Prepend, Replace, Sequence
from tokenizers.pre_tokenizers import Metaspace, Split

from support.models import book
from support.token_ids import SCRIPTS

BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
CONTROL = ["<unk>", "<s>", "</s>"]
# name: the normalizer, the pre-tokenizer, and whether the text gets a space in front
LAYOUTS = {
    "llama2": (Sequence([Prepend("▁"), Replace(" ", "▁")]), None, True),
    "mistral": (None, Metaspace(prepend_scheme="first", split=False), True),
    "gemma": (Replace(" ", "▁"), Split(" ", "merged_with_previous"), False),
}


def assemble(layout, tokens, merges, control=CONTROL, **options):
    options = {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True} | options
    vocab = {token: index for index, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(vocab, merges, **options))
    tokenizer.normalizer, tokenizer.pre_tokenizer, has_prefix = LAYOUTS[layout]
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence(steps + [decoders.Strip(" ", 1)] * has_prefix)
    tokenizer.add_tokens([AddedToken(name, special=True, normalized=False) for name in control])
    bos = next(name for name in ("<bos>", "<s>") if name in control)
    tokenizer.post_processor = processors.TemplateProcessing(
        f"{bos} $A", special_tokens=[(bos, vocab[bos])]
    )
    return tokenizer


@cache
def trained(size=1200):
    """Tokens and merges. They cross spaces, so a wrong cut shows, and lack many characters."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = Replace(" ", "▁")
    trainer = trainers.BpeTrainer(vocab_size=size - 259, show_progress=False)
    lines = book()[:20000].splitlines() + 4 * [SCRIPTS[1], SCRIPTS[2], "a" * 20, " " * 20]
    tokenizer.train_from_iterator(lines, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return [*CONTROL, *BYTES, *model["vocab"]], [tuple(pair) for pair in model["merges"]]
