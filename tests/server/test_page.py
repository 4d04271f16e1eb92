"""The page at /, in Chromium. Each Visit also checks the console, and where its requests went."""

import base64
import re

import pytest
from playwright.sync_api import expect
from server.browser import Visit, chromium
from server.talk import passage
from server.wire import CANCELLED, TEXT, ids, metrics, script, text, wait_for, wait_until_idle
from tokenizers import Tokenizer

from support.media_models import noise_png, noise_wav, write_tiny_qwen2_audio, write_tiny_smolvlm
from support.models import book, write_tiny_model
from support.program import Server
from support.valkey import Valkey

pytestmark = pytest.mark.long

MARKUP = '<img src="x" onerror="document.title=1"><script>document.title=1</script> [a](b) &amp;'
MARKDOWN = (
    f"# Title\n{MARKUP} **bold** `<b>` 2 * 3 * 4\n\n3. one\n4. *two*\n\n"
    f"```html\n{MARKUP}\n\n  **{'wide' * 60}**\n```\n{'long' * 60}"
)
# Each is one token of the model, from 512 on.
PHRASES = ["<think>", "</think>", "Let me see.", "First words. ", "Last words.", MARKDOWN]
THINK, END_THINK, THOUGHT, FIRST, LAST, DOCUMENT = range(512, 518)
PICTURE, SOUND = noise_png(0), noise_wav(0)
PHONE = {"viewport": {"width": 320, "height": 640}, "is_mobile": True, "has_touch": True}


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    model = write_tiny_model(folder, vocab_size=520, max_position_embeddings=1024)
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    tokenizer.add_tokens(PHRASES)
    tokenizer.save(str(model / "tokenizer.json"))
    with Server(model, "--threads", 1, "--allow-shift", "--model_name", MARKUP) as server:
        yield server


@pytest.fixture
def visit(browser, server):
    with Visit(browser, server) as visit:
        visit.proxy.fields |= script([FIRST, LAST])
        yield visit


def check_bar(reply, cache):
    """Its numbers and its widths."""
    counts = [cache[f"{name}_tokens"] for name in ("prefix", "shifted", "computed")]
    shares = dict(zip(["reused", "shifted", "computed"], counts, strict=True))
    words = [f"{count:,} {kind}" for kind, count in shares.items() if count or kind != "shifted"]
    expect(reply.locator(".legend li")).to_have_text(words)
    whole = reply.locator(".bar").bounding_box()["width"]
    for kind, count in shares.items():
        width = sum(each.bounding_box()["width"] for each in reply.locator(f".bar .{kind}").all())
        assert width == pytest.approx(whole * count / sum(counts), abs=7)


def hold_after_first_words(visit):
    visit.proxy.holds = lambda chat: chat.text().startswith("First words.")
    visit.send("Hello")
    expect(visit.replies.locator(".prose")).to_have_text("First words.")


def test_a_reply_is_shown_as_it_comes(visit):
    hold_after_first_words(visit)
    expect(visit.replies).to_have_attribute("aria-busy", "true")
    expect(visit.replies).to_contain_text("Cold")
    visit.proxy.released.set()
    expect(visit.replies.locator(".prose")).to_have_text("First words. Last words.")
    expect(visit.page.locator("#announcer")).to_contain_text("Last words. 0% of the prompt")
    expect(visit.questions.locator(".marks")).to_be_empty()
    expect(visit.replies).to_contain_text("Cut short")


def test_stop_keeps_the_text_so_far_and_the_next_draft(visit):
    hold_after_first_words(visit)
    visit.field.fill("Not yet")
    visit.button("Stop").click()
    expect(visit.replies.locator(".ending")).to_have_text("Stopped.")
    expect(visit.replies.locator(".legend")).to_contain_text("0 reused")
    expect(visit.field).to_have_value("Not yet")
    with visit.answered():
        visit.button("Retry reply 1").click()
    first, second = visit.chats
    assert first.request == second.request and second.cache["computed_tokens"] == 1
    expect(visit.replies.locator(".prose")).to_have_text("First words. Last words.")


def test_a_lost_connection_keeps_the_text_so_far(visit):
    hold_after_first_words(visit)
    visit.proxy.cuts = True
    visit.proxy.released.set()
    expect(visit.replies.locator(".problem")).to_contain_text("The connection ended")
    expect(visit.replies.locator(".prose")).to_have_text("First words.")


def test_prefill_shows_its_progress_and_can_be_stopped(browser, roomy_server):
    def under_way(chat):
        return re.match(rb": prefill ([1-9]\d*)/(\d+)", chat.lines[-1])

    cancelled = wait_until_idle(roomy_server)[CANCELLED]
    with Visit(browser, roomy_server) as visit:
        visit.proxy.holds = under_way
        visit.attach("book.txt", book()[:300_000].encode())
        visit.send("Who is he?")
        visit.wait_until_held()
        done, total = map(int, under_way(visit.chats[0]).groups())
        meter = visit.page.get_by_role("progressbar")
        expect(meter).to_have_attribute("aria-valuenow", str(done))
        expect(meter).to_have_attribute("aria-valuemax", str(total))
        expect(visit.replies).to_contain_text(f"Reading the prompt: {done:,} of {total:,} tokens")
        expect(visit.page.locator("#requests")).to_have_text("1 running, 0 waiting")
        visit.page.keyboard.press("Escape")
        expect(visit.replies.locator(".ending")).to_have_text("Stopped.")
        visit.proxy.released.set()
        wait_for(lambda: metrics(roomy_server)[CANCELLED] > cancelled)


@pytest.mark.parametrize("system", ["", "Be brief."])
def test_an_edit_shows_the_first_miss(visit, system):
    visit.choose(system=system)
    chats = [visit.ask(passage(index)) for index in range(3)]
    for index, chat in enumerate(chats):
        check_bar(visit.replies.nth(index), chat.cache)
    visit.field.fill("For later")

    chat = visit.edit(2, passage(1)[:50] + "?")
    miss = chat.cache["miss"]
    assert chat.request["messages"][miss["message"] :] == [
        {"role": "user", "content": passage(1)[:50] + "?"}
    ]
    check_bar(visit.replies.last, chat.cache)
    expect(visit.replies.last).to_contain_text(f"miss at token {miss['token']}, in message 2.")
    expect(visit.questions.locator(".marks")).to_have_text(
        ["", f"First miss, at token {miss['token']}"]
    )
    expect(visit.field).to_have_value("For later")
    visit.button("message 2").click()
    expect(visit.questions.last).to_be_focused()

    visit.button("Undo").click()
    expect(visit.questions.locator(".literal")).to_have_text([passage(i) for i in range(3)])


def test_a_changed_system_prompt_is_the_miss_and_the_rest_is_shifted(visit):
    visit.choose("Shift", system="It is nine.", temperature="0.5")
    visit.ask(passage(0, 400))
    visit.choose(system="It is a quarter past ten.")
    chat = visit.ask("Go on")
    assert (chat.request["reuse"], chat.request["temperature"]) == ("shift", 0.5)
    assert chat.cache["shifted_tokens"] > 0
    check_bar(visit.replies.last, chat.cache)
    expect(visit.replies.last).to_contain_text("in the system prompt. Approximate")
    expect(visit.page.locator(".system")).to_contain_text("First miss")


def test_pruned_messages_are_marked(visit):
    visit.choose(system="Be brief.")
    for index in range(6):
        chat = visit.ask(passage(index, 400))
    count = chat.cache["pruned_messages"]
    assert 0 < count < 10
    marks = visit.page.locator(":is(.question, .reply) .marks").all_text_contents()
    assert [mark.startswith("Pruned") for mark in marks] == [i < count for i in range(12)]
    expect(visit.page.locator(".system")).not_to_contain_text("Pruned")
    expect(visit.replies.last).to_contain_text(f"Pruned {count} messages")
    expect(visit.replies.last.locator(".report")).to_be_in_viewport()
    check_bar(visit.replies.last, chat.cache)

    visit.refusals = {400}
    visit.choose("Refuse")
    visit.ask("More")
    expect(visit.error).to_contain_text("maximum context length is 1024")


def test_documents_stay_and_one_that_must_go_is_named(visit):
    def attach_and_ask(name, start):
        visit.attach(name, book()[start:][:1400].encode())
        return visit.ask("Read this.")

    first = attach_and_ask("old.txt", 20_000)
    for index in range(4):
        chat = visit.ask(passage(index, 400))
    assert chat.cache["pruned_messages"] > 0
    assert chat.cache["prefix_tokens"] > first.cache["computed_tokens"] - 30
    marks = visit.questions.first.locator(".marks")
    expect(marks).to_have_text("Pruned, but the model still sees old.txt")
    expect(visit.page.locator(".report .problem")).to_have_count(0)

    assert attach_and_ask("new.txt", 30_000).cache["pruned_documents"] == 1
    expect(visit.replies.last.locator(".report .problem")).to_contain_text("room for “old.txt”")
    expect(marks).to_have_text("Pruned: the model no longer sees this")


def test_an_error_loses_nothing(visit):
    visit.refusals = {400}
    visit.ask("One")
    visit.ask("Two")
    visit.attach("long.txt", book()[:9000].encode())
    visit.ask("Too much")
    expect(visit.error).to_contain_text("This model's maximum context length is 1024 tokens")
    expect(visit.field).to_have_value("Too much")
    expect(visit.page.locator("#pending")).to_contain_text("long.txt")

    visit.edit(1, book()[:9000])
    expect(visit.field).to_have_value(book()[:9000])
    expect(visit.questions.locator(".literal")).to_have_text(["One", "Two"])
    visit.button("Cancel").click()
    expect(visit.field).to_have_value("Too much")

    visit.page.reload()
    expect(visit.questions.locator(".literal")).to_have_text(["One", "Two"])
    check_bar(visit.replies.last, visit.chats[1].cache)
    visit.button("Remove long.txt").click()
    with visit.answered():
        visit.button("Send").click()
    assert [m["content"] for m in visit.chats[-1].request["messages"][::2]] == [
        "One",
        "Two",
        "Too much",
    ]
    expect(visit.error).to_be_empty()


def test_reasoning_is_shown_apart(visit):
    visit.proxy.fields |= script([THINK, THOUGHT, END_THINK, LAST])
    visit.ask("Think")
    expect(visit.replies.locator(".prose")).to_have_text("Last words.")
    expect(visit.page.get_by_text("Let me see.")).to_be_hidden()
    visit.page.get_by_text("Reasoning").click()
    expect(visit.page.get_by_text("Let me see.")).to_be_visible()
    sent = visit.ask("Again").request["messages"][1]
    assert (sent["reasoning_content"], sent["content"]) == ("Let me see.", "Last words.")


GIVE = """(field, [how, name, type, bytes]) => {
    const data = new DataTransfer();
    data.items.add(new File([new Uint8Array(bytes)], name, { type }));
    const options = { bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data };
    field.dispatchEvent(new (how === "paste" ? ClipboardEvent : DragEvent)(how, options));
}"""


def test_what_the_model_cannot_take_is_refused_as_it_is_attached(visit):
    visit.wait_for_model()
    visit.attach("a.png", PICTURE, "image/png")
    expect(visit.error).to_contain_text("“a.png” is a picture, but this model cannot see")
    visit.attach("a.wav", SOUND, "audio/wav")
    expect(visit.error).to_contain_text("cannot hear. Start the server with --speech-model")
    expect(visit.page.locator("#pending li")).to_have_count(0)


def test_documents_are_read_as_they_were_saved_or_refused_by_name(visit):
    for name, content, words in [
        ("a.pdf", b"%PDF-1.4\n", "is a PDF document, not plain text. Paste its text"),
        ("a.docx", b"PK\3\4\0", "is a Word document, not plain text. Save it as plain text"),
        ("a.rtf", rb"{\rtf1 Hi}", "is an RTF document"),
        ("old.txt", "€120".encode("cp1252"), "is not in UTF-8"),
        ("blank.txt", b"\r\n", "is empty"),
        ("a.HEIC", b"\0", "is a picture"),
        ("a.m4a", b"\0", "is a sound"),
    ]:
        visit.attach(name, content, "application/octet-stream")
        expect(visit.error).to_contain_text(f"“{name}” {words}")
    encodings = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
    for encoding in encodings:  # Browsers take TypeScript for a video.
        visit.attach("a.ts", "\ufeff€1\r\n😀\r2\r\n".encode(encoding), "video/mp2t")
    content = visit.ask("Well?").request["messages"][0]["content"]
    assert [part["text"] for part in content] == ["a.ts:\n€1\n😀\n2"] * len(encodings) + ["Well?"]


def test_files_come_by_button_paste_and_drop(visit):
    visit.claim_senses()
    visit.attach("notes.txt", "añil\n".encode())
    expect(visit.page.locator("#pending li")).to_have_count(1)
    visit.field.evaluate(GIVE, ["paste", "noise.png", "image/png", list(PICTURE)])
    visit.field.evaluate(GIVE, ["drop", "noise.wav", "audio/wav", list(SOUND)])
    visit.field.evaluate(GIVE, ["drop", "a.out", "", [0x7F, 0xFF, 0]])
    expect(visit.error).to_have_text("“a.out” is not UTF-8 text, a picture or a sound.")
    visit.page.get_by_label("Low detail").check()

    visit.refusals = {400}  # this model has only text
    content = visit.ask("What is this?").request["messages"][0]["content"]
    png, wav = (base64.b64encode(file).decode() for file in (PICTURE, SOUND))
    assert content == [
        {
            "type": "image_url",
            "image_url": {"url": f"data:image/png;base64,{png}", "detail": "low"},
        },
        {"type": "input_audio", "input_audio": {"data": wav, "format": "wav"}},
        {"type": "text", "text": "notes.txt:\nañil", "keep": True},
        {"type": "text", "text": "What is this?"},
    ]
    expect(visit.error).not_to_be_empty()
    expect(visit.page.locator("#pending .name")).to_have_text(
        ["notes.txt", "noise.png", "noise.wav"]
    )
    expect(visit.page.get_by_label("Low detail")).to_be_checked()


@pytest.mark.parametrize(
    ("write", "file", "shows"),
    [
        (write_tiny_smolvlm, ("a.png", PICTURE, "image/png"), ("img", "naturalWidth", 100)),
        (write_tiny_qwen2_audio, ("a.wav", SOUND, "audio/wav"), ("audio", "duration", 1)),
    ],
    ids=["picture", "sound"],
)
def test_a_second_question_about_media_is_a_hit(browser, tmp_path, write, file, shows):
    with Server(write(tmp_path), "--threads", 1) as server, Visit(browser, server) as visit:
        visit.attach(*file)
        first = visit.ask("What is this?").cache
        second = visit.edit(1, "And now?").cache
        assert second["prefix_tokens"] > first["computed_tokens"] / 2
        check_bar(visit.replies, second)
        tag, name, value = shows
        expect(visit.questions.locator(tag)).to_have_js_property(name, value)
        assert metrics(server)["media_used_bytes"] > 0
        expect(visit.page.locator("#memory")).to_contain_text(re.compile("and sound[1-9]"))


def test_markup_stays_text(visit):
    visit.proxy.fields |= script([DOCUMENT])
    visit.choose(system=MARKUP)
    visit.attach(MARKUP, b"a")
    visit.ask(MARKUP)
    for place in [".system .literal", ".question .literal", ".question .name"]:
        expect(visit.page.locator(place)).to_have_text(MARKUP)
    expect(visit.page.locator("#model")).to_contain_text(MARKUP)
    prose = visit.replies.locator(".prose")
    tags = prose.locator("*").evaluate_all("(all) => all.map((node) => node.localName).join(' ')")
    assert tags == "h3 p strong code ol li li em pre code p"
    assert prose.locator("p").first.text_content() == f"{MARKUP} bold <b> 2 * 3 * 4"
    assert prose.locator("pre").text_content() == f"{MARKUP}\n\n  **{'wide' * 60}**"
    expect(prose.locator("ol")).to_have_attribute("start", "3")
    expect(visit.page.locator("body :is(script, a, img[src=x])")).to_have_count(0)


def test_it_asks_for_the_key(browser, tiny_model):
    with (
        Server(tiny_model, "--threads", 1, "--api-key", "sesame") as server,
        Visit(browser, server) as visit,
    ):
        visit.refusals = {401}
        dialog, keyboard = visit.page.locator("#key"), visit.page.keyboard
        expect(dialog).to_contain_text("This server needs a key.")
        visit.button("Cancel").click()
        expect(visit.page.locator("#monitor")).to_contain_text("Give an API key")

        visit.send("Hello")
        expect(visit.page.locator("#key-text")).to_be_focused()
        keyboard.type("barley\n")
        expect(dialog).to_contain_text("does not know that key")
        keyboard.type("sesame\n")
        expect(visit.replies).to_contain_text("First token")
        expect(visit.page.locator("#tree .branch")).to_have_count(1)

        visit.page.reload()
        expect(visit.page.locator("#model")).to_contain_text("8,192 tokens")
        expect(dialog).to_be_hidden()
        visit.button("Settings").click()
        expect(visit.page.get_by_role("radio", name="Shift")).to_be_disabled()
        expect(visit.page.get_by_role("radio", name="Exact")).to_be_checked()


def test_the_keyboard_is_enough(visit):
    page, keyboard = visit.page, visit.page.keyboard

    def reach(target, key="Shift+Tab"):
        for _ in range(20):
            keyboard.press(key)
            if target.evaluate("(node) => node === document.activeElement"):
                return expect(target).to_have_css("outline-style", "solid")
        pytest.fail(f"{target} cannot be reached")

    expect(visit.field).to_be_focused()
    expect(page.locator("[value=exact]")).to_be_checked()
    reach(visit.button("Settings"))
    keyboard.press("Enter")
    keyboard.type("Be brief.")
    reach(page.get_by_role("radio", name="Exact"), "Tab")
    keyboard.press("ArrowUp")
    keyboard.press("Escape")
    expect(visit.button("Settings")).to_be_focused()

    reach(visit.button("Attach"), "Tab")
    keyboard.press("Shift+Tab")
    keyboard.type("One")
    keyboard.press("Shift+Enter")
    with visit.answered():
        keyboard.type("two\n")
    expect(visit.replies).to_contain_text("Reuse was off.")

    reach(visit.button("Edit message 1"))
    keyboard.press("Enter")
    expect(visit.field).to_have_value("One\ntwo")
    with visit.answered():
        keyboard.type(" three\n")
    sent = [message["content"] for message in visit.chats[-1].request["messages"]]
    assert sent == ["Be brief.", "One\ntwo three"]

    reach(visit.button("New chat"))
    keyboard.press("Space")
    expect(visit.questions).to_have_count(0)
    reach(visit.button("Undo"))
    keyboard.press("Enter")
    expect(visit.questions).to_have_count(1)
    expect(visit.field).to_be_focused()


def test_a_phone_never_scrolls_sideways(browser, server):
    too_wide = """() => [...document.querySelectorAll("html, #scroller, aside, dialog, #pending")]
        .filter((node) => node.scrollWidth > Math.min(node.clientWidth, 320))
        .map((node) => node.id || node.localName)"""
    with Visit(browser, server, **PHONE) as visit:
        visit.proxy.fields |= script([DOCUMENT])
        visit.claim_senses()
        visit.attach("name" * 40 + ".txt", b"a")
        visit.ask("word" * 60)
        visit.attach("name" * 40 + ".png", PICTURE, "image/png")
        expect(visit.page.get_by_label("Low detail")).to_be_in_viewport()
        assert visit.page.evaluate(too_wide) == []
        visit.button("Cache").tap()
        expect(visit.page.locator("#tree .branch").first).to_be_in_viewport()
        assert visit.page.evaluate(too_wide) == []
        visit.button("Settings").tap()
        assert visit.page.evaluate(too_wide) == []


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_colours_have_the_contrast_that_wcag_asks_for(visit, scheme):
    def luminance(name):
        read = "(name) => getComputedStyle(document.body).getPropertyValue(name)"
        channels = [
            byte / 255 for byte in bytes.fromhex(visit.page.evaluate(read, f"--{name}")[1:])
        ]
        r, g, b = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels)
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05

    visit.page.emulate_media(color_scheme=scheme)
    assert (luminance("paper") > luminance("ink")) == (scheme == "light")
    least = dict.fromkeys(["ink", "faint", "note", "wrong", "reused"], 4.5)
    least |= dict.fromkeys(["edge", "shifted", "computed"], 3)
    for ground in map(luminance, ["paper", "panel", "raised"]):
        for name, ratio in least.items():
            low, high = sorted([ground, luminance(name)])
            assert high / low >= ratio, name


def test_the_tree_with_no_node_one_and_thousands(browser, tiny_model):
    with Server(tiny_model, "--threads", 1) as server, Visit(browser, server) as visit:
        panel, rows = visit.page.locator("#monitor"), visit.page.locator("#tree .branch text")
        expect(panel).to_contain_text("Nothing is cached")
        trunk = ids(1280, "trunk")
        server.call(TEXT, text(trunk, max_tokens=0))
        expect(rows).to_have_text(["1,280"])
        expect(panel).to_contain_text("1,280 tokens in 1 branch")

        for start in range(0, 2000, 250):
            twigs = [trunk[: 64 * (i % 20)] + ids(3, i) for i in range(start, start + 250)]
            server.call(TEXT, text(twigs, max_tokens=0))
        cache = server.call("/cache")
        parents = {node["parent"] for node in cache["nodes"]}
        leaves = sum(node["id"] not in parents for node in cache["nodes"])
        assert leaves > 1900
        expect(panel).to_contain_text(f"{cache['tokens']:,} tokens in {leaves:,} branches")
        expect(rows).to_have_count(14)
        hidden = f"{leaves - 14:,} smaller branches with {cache['tokens'] - 1280 - 13 * 3:,} tokens"
        expect(panel).to_contain_text(hidden)
        used = wait_until_idle(server)["kv_used_bytes"] / 2**20
        expect(panel).to_contain_text(re.compile(rf"KV cache{int(used)}(\.\d)?\sMiB of"))


def test_the_tiers_are_shown(browser, tiny_model, tmp_path):
    flags = ["--threads", 1, "--cache-dir", tmp_path / "pages", "--cache-dir-size", "64M"]
    with (
        Valkey() as valkey,
        Server(tiny_model, *flags, "--cache-url", valkey.url) as server,
        Visit(browser, server) as visit,
    ):
        disk, remote = (visit.page.locator(".tier", has_text=name) for name in ("Disk", "Valkey"))
        expect(remote).to_contain_text("Connected")
        valkey.kill()
        visit.ask(passage(0, 400))
        expect(disk).to_contain_text(re.compile(r"KiB of 64\sMiB0 pages read, [1-9] written"))
        expect(remote).to_contain_text("Out of reach")


def test_a_hidden_tab_does_not_poll(visit):
    page = visit.page
    page.clock.install()
    page.add_init_script("""const real = fetch;
        window.polls = 0;
        window.fetch = (path, options) => ((polls += path === "cache"), real(path, options));
        window.hide = (value) => {
            Object.defineProperty(document, "hidden", { value, configurable: true });
            document.dispatchEvent(new Event("visibilitychange"));
            return polls;
        };""")
    page.reload()
    expect(page.locator("#memory")).to_contain_text("KV cache")
    polls = page.evaluate("hide(true)")
    page.clock.run_for(60_000)
    assert page.evaluate("polls") == polls > 0
    page.evaluate("hide(false)")
    wait_for(lambda: page.evaluate("polls") > polls)
