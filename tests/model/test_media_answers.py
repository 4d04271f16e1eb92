"""Whole answers about pictures and sound: beside transformers, and by what they say."""

import io

import numpy as np
from PIL import Image

from model.test_against_transformers import log_softmax
from support.generate import flush
from support.media_chat import ask, encoded, user
from support.media_models import (
    SOUND_TEMPLATE,
    image_part,
    noise_wav,
    sound_part,
    write_tiny_qwen2_audio,
)
from support.program import Server
from support.scenes import drawing, samples_of, spoken

F16 = "--weight-format", "f16", "--kv-cache-precision", "f16"
QUESTION = "What color and what shape is this?"


def greedy(model, inputs, count):
    """The tokens, and the logprobs of the likeliest three at each."""
    out = model.generate(
        **inputs,
        max_new_tokens=count,
        do_sample=False,
        output_logits=True,
        return_dict_in_generate=True,
    )
    logprobs = log_softmax(np.concatenate([row.numpy() for row in out.logits]))
    return out.sequences[0, -len(logprobs) :], -np.sort(-logprobs)[:, :3]


def likeliest(answer):
    return np.array([[logprob for _, logprob in row[1:]] for row in answer.logprobs])


def test_qwen2_audio_has_the_logits_of_transformers(transformers, tmp_path):
    folder = write_tiny_qwen2_audio(tmp_path, template=SOUND_TEMPLATE)
    sounds = [noise_wav(1, 4.21), noise_wav(2, 1)]
    processor = transformers.Qwen2AudioProcessor(
        transformers.WhisperFeatureExtractor(feature_size=128),
        transformers.PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json")),
    )
    marks = "<|audio_bos|><|AUDIO|><|audio_eos|>"
    text = f"<|im_start|>user\nHear {marks} and {marks}<|im_end|>\n<|im_start|>assistant\n"
    audio = [samples_of(sound) for sound in sounds]
    inputs = processor(text=text, audio=audio, sampling_rate=16000, return_tensors="pt")
    kind = transformers.Qwen2AudioForConditionalGeneration
    _, want = greedy(kind.from_pretrained(folder, dtype="float32"), inputs, 12)
    with Server(folder, *F16) as server:
        chat = [user("Hear ", sound_part(sounds[0]), " and ", sound_part(sounds[1]))]
        answer = ask(server, chat, max_tokens=len(want))
    assert answer.prompt_tokens == inputs.input_ids.shape[1]
    assert np.abs(likeliest(answer) - want).max() < 0.02


def test_smolvlm_answers_as_in_transformers(transformers, vision_model):
    """A wide picture has five tiles."""
    data = drawing("green", "triangle", (1000, 240))
    processor = transformers.AutoProcessor.from_pretrained(vision_model, backend="pil")
    text = processor.apply_chat_template(
        [user({"type": "image"}, QUESTION)], add_generation_prompt=True
    )
    inputs = processor(text=text, images=[Image.open(io.BytesIO(data))], return_tensors="pt")
    kind = transformers.Idefics3ForConditionalGeneration
    ids, want = greedy(kind.from_pretrained(vision_model, dtype="float32"), inputs, 30)
    with Server(vision_model, *F16) as server:
        answer = ask(server, [user(image_part(data), QUESTION)], max_tokens=30, ignore_eos=False)
        assert encoded(server)[0] == 5
    assert answer.text == processor.decode(ids, skip_special_tokens=True).lstrip()
    assert np.abs(likeliest(answer) - want).max() < 0.02


def test_smolvlm_tells_what_it_sees_and_hears_far_past_its_context(vision_model, speech_model):
    """Each picture is asked about a turn later, in writing and aloud. The answers do not stay in
    the chat, since so small a model would copy them, in transformers too."""
    scenes = [
        *(("red", "circle"), ("blue", "square"), ("yellow", "circle")),
        *(("orange", "triangle"), ("green", "square"), ("purple", "triangle")),
    ]
    aloud = user(sound_part(spoken("What color is the shape in the last image?")))
    chat = [{"role": "system", "content": "You describe pictures in a few words."}]
    fields = {"max_tokens": 24, "ignore_eos": False, "overflow": "prune"}
    with Server(vision_model, "--speech-model", speech_model, "-c", 192) as server:
        for colour, shape in scenes:
            chat.append(user(image_part(drawing(colour, shape), "low"), "Here is a picture."))
            chat.append({"role": "assistant", "content": "Thank you."})
            assert shape in ask(server, [*chat, user("What shape is it?")], **fields).text.lower()
            answer = ask(server, [*chat, aloud], **fields)
            assert colour in answer.text.lower()
        assert encoded(server) == (len(scenes), 1)
        assert answer.cache["pruned_messages"] == 10
        flush(server)
        assert ask(server, [chat[0], *chat[-2:], aloud], **fields).bits == answer.bits
