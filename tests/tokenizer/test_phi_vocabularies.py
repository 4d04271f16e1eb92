"""What the GGUF files of Phi leave unsaid about their tokenizers."""

from support.token_ids import GPT_4O, run
from tokenizer import test_real_vocabularies as real


def test_the_marks_of_phi_3_take_the_line_break_after_them(peer_models):
    text = "<|user|>\nHi<|end|>\n<|assistant|>\n"
    (ids,) = run(peer_models / "ggml-vocab-phi-3.gguf", "encode", [text])
    assert ids.tolist() == [32010, 6324, 32007, 32001]


def test_phi_4_mini_splits_text_as_gpt_4o_does(peer_models, tmp_path):
    real.test_a_name_stands_for_its_pipeline(peer_models, "gpt-4o", GPT_4O, tmp_path)
