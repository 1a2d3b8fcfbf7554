"""Make the README's picture: the app's page of questions, once the demo's wrong key is mended.

python docs/picture.py    (needs Playwright, Pillow, and Chromium on PATH)
"""

import io
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    command = [sys.executable, "-m", "foilscope", "app", folder, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as app:
        try:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1180, "height": 1200})
            page.set_default_timeout(300_000)
            page.goto(app.stdout.readline().strip())
            for name in ("Try the demo", "Analyse", "Re-key to the ticked answer"):
                page.get_by_role("button", name=name, exact=True).first.click()
            page.wait_for_selector("#item-14:has(.outcome) .legend")
            page.evaluate("scrollTo(0, 0)")
            card = page.locator("#item-14").bounding_box()
            shot = page.screenshot(
                clip={"x": 0, "y": 0, "width": 1180, "height": card["y"] + card["height"] + 12}
            )
        finally:
            app.terminate()
    Image.open(io.BytesIO(shot)).quantize().save(Path(__file__).with_name("report.png"), optimize=True)
