"""Remakes docs/page.png. With Playwright and Pillow installed: PYTHONPATH=. python docs/screenshot/take.py"""

import io
import os
from pathlib import Path

from history import write_history
from PIL import Image

from chatvault import Vault
from native_bench.browser import chromium, web_link
from native_bench.scratch import scratch_home


def main() -> None:
    with scratch_home(CHATVAULT_SOURCES="claude-code,codex") as home:
        os.environ.pop("CODEX_HOME", None)
        write_history(home)
        with Vault() as vault:
            vault.refresh()
        with web_link() as link, chromium() as browser:
            screen = {"viewport": {"width": 1280, "height": 790}, "device_scale_factor": 1.5}
            page = browser.new_page(locale="en-US", timezone_id="UTC", **screen)
            page.goto(link)
            page.fill("#query", "connection pool leak")
            page.locator(".lead", has_text="order export").and_(page.locator("[href*='mark=']")).click()
            page.locator("summary", has_text="Edit").click()
            page.wait_for_selector("text=The file has been updated.")
            page.wait_for_selector(".diff")
            page.mouse.move(0, 0)
            picture = Image.open(io.BytesIO(page.screenshot()))
    # A palette keeps the file small.
    picture.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(
        Path(__file__).parents[1] / "page.png", optimize=True
    )


if __name__ == "__main__":
    main()
