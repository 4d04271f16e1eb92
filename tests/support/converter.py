"""Makes GGUF files of tiny models with llama.cpp's own converter.

It runs as a program of its own, since the converter brings its own version of the gguf package.
Its imports take seconds, so one process serves all tests, and ends with them."""

import atexit
import json
import subprocess
import sys
import traceback
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path


@cache
def converter():
    from support.peer_files import fetch_converter

    command = [sys.executable, "-P", __file__, fetch_converter().parent]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    atexit.register(process.communicate)
    return process


def convert(jobs):
    """Each job is a list of the converter's arguments."""
    for job in jobs:
        print(json.dumps(list(map(str, job))), file=converter().stdin, flush=True)
        failure = json.loads(converter().stdout.readline() or '"the converter has ended"')
        assert not failure, failure


def main(source):
    """Answers each line of arguments with one of what went wrong, or null."""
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
    for line in sys.stdin:
        sys.argv[1:], failure = json.loads(line), None
        try:
            with redirect_stdout(sys.stderr):
                convert_hf_to_gguf.main()
        except (Exception, SystemExit):
            failure = traceback.format_exc()
        print(json.dumps(failure), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
