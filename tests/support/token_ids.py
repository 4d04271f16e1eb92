"""Runs driver_tokenizer, and makes texts that are hard to tokenize."""

import random
import struct
import subprocess
from array import array

from tokenizers import Tokenizer

from support.program import ROOT, driver

LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN2 = LLAMA3.replace(r"\p{N}{1,3}", r"\p{N}")
QWEN35 = QWEN2.replace(r"?\p{L}+", r"?[\p{L}\p{M}]+").replace(r"\s\p{L}", r"\s\p{L}\p{M}")
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
TEKKEN = (
    rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
GPT_4O = TEKKEN.replace(r"|\p{N}|", r"|\p{N}{1,3}|")
for ending in "+", "*":
    GPT_4O = GPT_4O.replace(f"{LOWER}{ending}|", f"{LOWER}{ending}(?i:'s|'t|'re|'ve|'m|'ll|'d)?|")
SCRIPTS = [
    "Größe, naïve café, Ærøskøbing; cafe\u0301 Vie\u0323\u0302t Vie\u0302\u0323t \u212b \u2126",
    "Съешь же ещё этих мягких булок. Ξεσκεπάζω την ψυχοφθόρα βδελυγμία.",
    "我能吞下玻璃而不伤身体。私はガラスを食べられます。か\u3099 １２３ \uf900",
    "나는 유리를 먹을 수 있어요 \u1112\u1161\u11ab\u1100\u1173\u11af 가\u11a7 가\u11a8",
    "أَنَا قَادِرٌ ١٢٣٤ אֲנִי יָכוֹל मैं काँच खा सकता हूँ \u0958 ४५६ ฉันกินกระจกได้ ๑๒",
    "👩\u200d👩\u200d👧 🇪🇸 ❤\ufe0f 🫨 ½ ² Ⅻ 𝟘𝟙 \U0002ebf0\U00031350 \ua7cb\ua7cd",
    "I'm sure HE'S there, they'RE not; it'ſ 1234567.89 we'll've",
    "  a\t\tb \n\n  c\r\n\r\n \u00a0\u2003\u3000d\u180e \u0085e\x00\x04\x1c\x1f\x7f   ",
]


def code():
    return (ROOT / "src" / "base" / "json_parse.c").read_text()


def random_texts(count, seed, words=()):
    chance = random.Random(seed)
    bits = [*" \t\n\r'sStTa0_.,\x04\x1c\x1f", "  ", "\u0301", "\u0323", " ingenious", "語é"]
    bits += words

    def piece():
        kind = chance.randrange(8)
        if kind < 4:
            return chance.choice(bits) * chance.choice([1, 1, 1, 1, 2, 3, 40])
        if kind < 6:
            sample = chance.choice(SCRIPTS)
            start = chance.randrange(len(sample))
            return sample[start : start + chance.randint(1, 8)]
        point = chance.randrange(chance.choice([0x100, 0x3000, 0x20000, 0x110000]))
        return " " if 0xD800 <= point < 0xE000 else chr(point)

    return ["".join(piece() for _ in range(chance.randrange(16))) for _ in range(count)]


def run(path, mode, texts=(), item="i"):
    records = b"".join(struct.pack("i", len(data)) + data for data in map(str.encode, texts))
    done = subprocess.run([driver("tokenizer"), path, mode], input=records, capture_output=True)
    assert done.returncode == 0, done.stderr
    results, at = [], 0
    while at < len(done.stdout):
        end = at + 4 + struct.unpack_from("i", done.stdout, at)[0] * struct.calcsize(item)
        results.append(array(item, done.stdout[at + 4 : end]))
        at = end
    return results


def save(tokenizer, folder):
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    return folder


def check_ids(path, texts, mode="encode", reference=None):
    """`path` is a folder with a tokenizer.json, or a GGUF file, which needs a `reference`."""
    reference = reference or Tokenizer.from_file(str(path / "tokenizer.json"))
    reference.encode_special_tokens = mode == "plain"
    for text, ids in zip(texts, run(path, mode, texts), strict=True):
        wanted = reference.encode(text, add_special_tokens=mode == "special").ids
        is_equal = ids.tolist() == wanted  # pytest's comparison of long lists takes minutes
        assert is_equal, ascii(text[:400])
