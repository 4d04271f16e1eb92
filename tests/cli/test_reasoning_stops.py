"""--stop, and a turn that ends inside its reasoning, in `run` and `chat`."""

import pytest

from support.program import reprise

# SmolLM2 knows nothing of reasoning, so it answers inside this block and never closes it.
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n<think>"
)
QUESTION = "What is the capital of France? Answer in one sentence."


@pytest.fixture(scope="module")
def model(small_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("opens")
    for file in small_model.glob("*"):
        if file.suffix in (".json", ".safetensors"):
            (folder / file.name).symlink_to(file)
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    return folder


@pytest.mark.parametrize("command", ["run", "chat"])
def test_an_unclosed_block_is_the_answer_and_a_stop_cuts_only_that(model, command):
    def ask(*flags):
        flags = ["-m", model, "-t", 1, "--temperature", 0, "-n", 200, *flags]
        done = reprise(command, *flags, input=QUESTION + "\n")
        assert done.returncode == 0, done.stderr
        return done

    whole, stopped = ask(), ask("--stop", "Paris")
    assert "Paris" in whole.stdout and "Paris" in stopped.stderr
    assert stopped.stdout.strip() == whole.stdout.split("Paris")[0].strip() != ""
