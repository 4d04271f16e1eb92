"""The page in Chromium, as a user sees it."""

import contextlib
import re
import shutil
import uuid

from playwright.sync_api import expect, sync_playwright
from server.proxy import Proxy
from server.wire import PATIENCE

from support.program import unavailable

expect.set_options(timeout=1000 * PATIENCE)


@contextlib.contextmanager
def chromium():
    """While it lasts, this thread has an event loop and cannot call asyncio.run."""
    program = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    if not program:
        unavailable("Chromium is needed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--no-proxy-server"])


class Visit:
    """A tab on a server's page, behind a proxy, with a part of the cache that nobody has used. On
    leaving, it must have asked for nothing from elsewhere, and logged no unexpected error."""

    def __init__(self, browser, server, **options):
        self.proxy = Proxy(server)
        self.proxy.fields = {"cache_salt": str(uuid.uuid4()), "temperature": 0, "max_tokens": 4}
        self.chats = self.proxy.chats
        self.refusals = set()  # the statuses that the test expects
        self._server, self._urls, self._errors = server, [], []
        self.page = page = browser.new_context(**options).new_page()
        page.set_default_timeout(1000 * PATIENCE)
        page.on("request", lambda request: self._urls.append(request.url))
        page.on("pageerror", lambda error: self._errors.append(str(error)))
        page.on("console", lambda entry: entry.type == "error" and self._errors.append(entry.text))
        self.field, self.error = page.locator("#message"), page.locator("#error")
        self.questions, self.replies = page.locator(".question"), page.locator(".reply")

    def __enter__(self):
        self.page.goto(self.proxy.url)
        return self

    def __exit__(self, *details):
        self.page.context.close()
        self.proxy.__exit__()
        expected = tuple(f"status of {status} " for status in self.refusals)
        assert [text for text in self._errors if not any(s in text for s in expected)] == []
        assert [url for url in self._urls if not url.startswith((self.proxy.url, "data:"))] == []

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def send(self, text):
        self.field.fill(text)
        self.field.press("Control+Enter")

    @contextlib.contextmanager
    def answered(self):
        """Waits for the end of the chat request that the block makes."""
        with self.page.expect_response(re.compile("chat/completions")):
            yield
        expect(self.button("Send")).to_be_visible()

    def ask(self, text):
        with self.answered():
            self.send(text)
        return self.chats[-1]

    def edit(self, number, text):
        self.button(f"Edit message {number}").click()
        expect(self.page.locator("#edit-note")).to_contain_text(f"message {number}")
        return self.ask(text)

    def choose(self, *options, **texts):
        """In the settings: options by the start of their label, and texts by their field's name."""
        self.button("Settings").click()
        for option in options:
            self.page.get_by_role("radio", name=re.compile(f"^{option}")).check()
        for name, text in texts.items():
            self.page.locator(f"[name={name}]").fill(text)
        self.button("Done").click()

    def attach(self, name, content, kind="text/plain"):
        with self.page.expect_file_chooser() as chooser:
            self.button("Attach").click()
        chooser.value.set_files({"name": name, "mimeType": kind, "buffer": content})

    def claim_senses(self):
        """Loads the page again, and tells it that the model sees and hears."""

        def amend(route):
            listing = self._server.call("/v1/models")
            listing["data"][0]["input_modalities"] += ["image", "audio"]
            route.fulfill(json=listing)

        self.wait_for_model()
        self.page.route("**/v1/models", amend)
        self.page.reload()
        self.wait_for_model()

    def wait_for_model(self):
        expect(self.page.locator("#model")).to_contain_text("tokens of context")

    def wait_until_held(self):
        assert self.proxy.held.wait(PATIENCE)
