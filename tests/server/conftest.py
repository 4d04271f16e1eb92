"""Servers with settings that several of these tests need."""

import pytest
from tokenizers import Tokenizer

from support.models import write_tiny_model
from support.program import Server, driver

# As Qwen3's does, it keeps the assistant's thoughts only after the last user message.
AGENT_TEMPLATE = """
{%- set last = namespace(user=0) %}
{%- for m in messages %}
    {%- if m.role == "user" %}{% set last.user = loop.index %}{% endif %}
{%- endfor %}
{%- for m in messages %}
    {{- "<|im_start|>" + m.role + "\\n" }}
    {%- if dated and loop.first %}{{ date_string or strftime_now("%d %b %Y") }}. {% endif %}
    {{- m.content if loop.index > last.user else m.content.split("</think>")[-1] }}
    {%- for call in m.tool_calls %}{{ call.function | tojson }}{% endfor %}
    {{- "<|im_end|>\\n" }}
{%- endfor %}
{%- if add_generation_prompt %}{{ "<|im_start|>assistant\\n" }}{% endif %}"""

THINKING_TEMPLATE = """
{%- for m in messages %}
    {{- "<|im_start|>" + m.role + "\\n" }}
    {%- if m.role == "assistant" and (m.reasoning_content or enable_thinking is false) %}
        {{- "<think>" + (m.reasoning_content or "") | trim + "</think>" }}
    {%- endif %}
    {{- m.content + "<|im_end|>\\n" }}
{%- endfor %}
{{- "<|im_start|>assistant\\n" + ("<think></think>" if enable_thinking is false else "") }}"""


@pytest.fixture(scope="session")
def roomy_model(tmp_path_factory):
    """Its context takes minutes to fill, so a request lasts as long as a test needs it to."""
    return write_tiny_model(tmp_path_factory.mktemp("roomy"), max_position_embeddings=400_000)


@pytest.fixture(scope="session")
def roomy_server(roomy_model):
    with Server(roomy_model, "--threads", 1, "--cache-size", "1G") as server:
        yield server


@pytest.fixture(scope="session")
def narrow_server(roomy_model):
    """Runs one request at a time, so the others queue."""
    with Server(roomy_model, "--threads", 1, "--cache-size", "1G", "--max-seqs", 1) as server:
        yield server


@pytest.fixture(scope="session")
def shifting_server(tmp_path_factory):
    """Allows shifting, and has a template that shows tool calls, thoughts and the date."""
    model = write_tiny_model(tmp_path_factory.mktemp("agent"), max_position_embeddings=1024)
    (model / "chat_template.jinja").write_text(AGENT_TEMPLATE)
    with Server(model, "--threads", 1, "--allow-shift") as server:
        yield server


@pytest.fixture(scope="session")
def thinking_server(tmp_path_factory):
    """Has tokens for reasoning, and a template that shows it and heeds enable_thinking."""
    folder = tmp_path_factory.mktemp("thinking")
    model = write_tiny_model(folder, vocab_size=520, max_position_embeddings=2048)
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    tokenizer.add_tokens(["<think>", "</think>"])
    tokenizer.save(str(model / "tokenizer.json"))
    (model / "chat_template.jinja").write_text(THINKING_TEMPLATE)
    with Server(model, "--threads", 1, "--allow-shift") as server:
        yield server


def start_driver(model, timeout_seconds):
    return Server(model, timeout_seconds, program=driver("server"))


@pytest.fixture
def impatient_server(roomy_model):
    """Gives a client one second, and runs one request at a time."""
    with start_driver(roomy_model, 1) as server:
        yield server


@pytest.fixture
def failing_server(roomy_model):
    """Its allocations fail on a signal; see driver_server.c."""
    with start_driver(roomy_model, 600) as server:
        yield server
