"""Files of API keys and of passwords, as people write them."""

import pytest
from cli.test_input import refusal, saved

from support.program import Server, reprise
from support.valkey import Valkey

KEYS = ["sk-a_1", "k", "1234", "c2VjcmV0IQ==", "-x_/+.9", "p@ss#w0rd!", "ann:7", "(a)b"]


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-16-le", "\r\n"), ("utf8", "\r")])
def test_comments_are_no_part_of_a_key(tiny_model, tmp_path, encoding, line_end):
    notes = ["  # José's", "\t#note", " ", ""] * 2
    lines = ["# [team]", "", *(f" {key}{note}" for key, note in zip(KEYS, notes, strict=True))]
    (tmp_path / "keys").write_bytes(saved("\n".join([*lines, "  #old"]), encoding, line_end))
    with Server(tiny_model, "--threads=1", "--api-key-file", tmp_path / "keys") as server:
        for key in [*KEYS, "[team]", "#note", "old", "#old", "p@ss"]:
            status, _ = server.request("/v1/models", None, {"x-api-key": key})
            assert status == (200 if key in KEYS else 401), key


@pytest.mark.parametrize(
    "line",
    [
        *["[secret]", "----", "====", "--secret--", "secret:", "<secret>", "//secret", ";secret"],
        *["ann secret", "ann\tsecret", "- secret", "secret // note", "ann,secret", "secret,"],
        *['"secret"', "'secret'", "“secret”", "secret\u00a0", "API_KEY=secret"],
        *["$secret", "${secret}", "$(secret)"],
    ],
)
def test_a_line_that_is_no_key_is_an_error(tmp_path, line):
    file = tmp_path / "keys"
    file.write_bytes(saved(f"secret-1\n\n{line}  # a note\nsecret-2\n", "utf8"))
    log = refusal("serve", "--port", 0, "--api-key-file", file)
    assert f"--api-key-file: {file}: line 3 is not a key" in log
    assert "secret" not in log.replace(str(file), "")


def test_a_password_loses_the_white_space_around_it(tmp_path):
    with Valkey(password="open sesame") as valkey:
        for content in [b"open sesame \n", b"\topen sesame", saved("open sesame\nB", "utf-16-le")]:
            (tmp_path / "password").write_bytes(content)
            url = f"valkey://127.0.0.1:{valkey.port}"
            flags = ["--cache-url", url, "--cache-password-file", tmp_path / "password"]
            done = reprise("cache", "--only=pages", *flags)
            assert done.returncode == 0 and done.stdout.startswith("0 pages"), done.stderr
