"""Makes GGUF files of tiny models with llama.cpp's own converter.

It runs as a program of its own, since the converter brings its own version of the gguf package."""

import json
import sys
from pathlib import Path


def convert(jobs):
    """Each job is a list of the converter's arguments. One process does them all."""
    from support.peer_files import fetch_converter
    from support.program import run

    text = json.dumps([list(map(str, job)) for job in jobs])
    run(sys.executable, "-P", __file__, fetch_converter().parent, text)


def main(source, jobs):
    sys.path.insert(0, source)
    import conversion.base as base
    import convert_hf_to_gguf
    from conversion.gemma import Gemma4Model

    # It knows only published tokenizers.
    base.TextModel.get_vocab_base_pre = lambda *_: "gpt-2"
    # It expects config.json as published, not as the newest transformers would rewrite it.
    base.ModelBase.load_hparams = lambda folder, *_, **__: json.loads(
        (Path(folder) / "config.json").read_text()
    )
    # It expects Gemma 4's kind of tokenizer, which most tiny models lack.
    gemma_vocabulary = Gemma4Model.set_vocab
    Gemma4Model.set_vocab = lambda model: (
        gemma_vocabulary(model)
        if json.loads((model.dir_model / "tokenizer.json").read_bytes())["model"]["byte_fallback"]
        else model._set_vocab_gpt2()
    )
    for job in json.loads(jobs):
        sys.argv[1:] = job
        convert_hf_to_gguf.main()


if __name__ == "__main__":
    main(*sys.argv[1:])
