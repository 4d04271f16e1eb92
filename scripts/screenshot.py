"""Has a conversation on the page of a running server, and photographs it. For docs/page.png:

reprise serve --cache-size 256M &
python scripts/screenshot.py http://127.0.0.1:8080 FOLDER && cp FOLDER/light.png docs/page.png
"""

import argparse
import io
import shutil
from pathlib import Path
from typing import Literal

from PIL import Image
from playwright.sync_api import Page, expect, sync_playwright

BOOK = Path(__file__).resolve().parents[1] / "data" / "don-quixote.txt"
SHOTS: list[tuple[str, Literal["light", "dark"], int, int]] = [
    ("light", "light", 1200, 780),
    ("dark", "dark", 1200, 780),
    ("phone", "light", 390, 780),
]


def attach(page: Page, name: str, start: str, size: int) -> None:
    """Whole sentences of the book, from the words `start` on."""
    book = " ".join(BOOK.read_text(encoding="utf-8").split())
    text = book[book.index(start) :][:size].rpartition(". ")[0] + "."
    page.locator("#file").set_input_files(
        {"name": name, "mimeType": "text/plain", "buffer": text.encode()}
    )
    expect(page.locator("#pending")).to_contain_text(name)


def ask(page: Page, question: str, edit: int | None = None) -> None:
    if edit:
        page.get_by_label(f"Edit message {edit}").click()
    page.locator("#message").fill(question)
    page.keyboard.press("Enter")
    expect(page.locator(".question").last).to_contain_text(question)
    expect(page.locator(".report").last).to_contain_text("First token", timeout=600_000)


def converse(page: Page) -> None:
    page.get_by_role("button", name="Settings").click()
    page.get_by_label("Temperature").fill("0")
    page.get_by_label("Token limit").fill("100")
    page.get_by_role("button", name="Done").click()

    attach(page, "windmills.txt", "At this point they came in sight of thirty", 1300)
    ask(page, "What does Don Quixote take the windmills for?")
    ask(page, "What does Sancho tell him?")
    ask(page, "Who is right?", edit=2)
    page.get_by_role("button", name="New chat").click()

    question = "Where does the gentleman live, and how old is he?"
    attach(page, "chapter-1.txt", "In a village of La Mancha", 2200)
    ask(page, "Who lives in his house? Answer briefly.")
    ask(page, "Does he hunt?")
    ask(page, question, edit=1)
    ask(page, "What does he eat?")
    ask(page, "What does he wear on holidays?", edit=2)
    ask(page, "What does he like to read? Answer in one sentence.", edit=2)
    expect(page.locator("#requests")).to_contain_text("0 running")


def photograph(page: Page, path: Path) -> None:
    """With a palette, which makes the file a third as large."""
    page.wait_for_timeout(1000)  # the tree is drawn again for the new width
    picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    picture.quantize(256, Image.Quantize.MEDIANCUT, dither=Image.Dither.NONE).save(
        path, optimize=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    program = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program).new_page(device_scale_factor=2)
        page.goto(arguments.url)
        converse(page)
        for name, scheme, width, height in SHOTS:
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": height})
            photograph(page, arguments.folder / f"{name}.png")
        page.get_by_role("button", name="Cache").click()
        photograph(page, arguments.folder / "phone-cache.png")


if __name__ == "__main__":
    main()
