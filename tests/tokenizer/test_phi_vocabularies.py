"""What the GGUF files of Phi leave unsaid about their tokenizers."""

from support.token_ids import run


def test_the_marks_of_phi_3_take_the_line_break_after_them(peer_models):
    text = "<|user|>\nHi<|end|>\n<|assistant|>\n"
    (ids,) = run(peer_models / "ggml-vocab-phi-3.gguf", "encode", [text])
    assert ids.tolist() == [32010, 6324, 32007, 32001]
