"""Take the README's pictures from a logged run: python -m tests.outputs.screenshots DIR [FOLDER]"""

import io
import re
import sys
from pathlib import Path

from PIL import Image

from rsweep.outputs import points, tracking, ui
from rsweep.store.stored import StoredRun
from tests import browser


def save(screenshot, file):
    image = Image.open(io.BytesIO(screenshot)).convert("RGB")
    image.save(file, optimize=True)
    if file.stat().st_size > 290_000:
        image.quantize(256, kmeans=3, dither=Image.Dither.NONE).save(file, optimize=True)


def report(stored, file):
    with browser.page(1180, 900) as page:
        page.goto(f"file://{stored.folder.path('report.html')}")
        curve = page.locator("#curves figure").first.bounding_box()
        clip = {"x": 0, "y": 0, "width": 1180, "height": curve["y"] + curve["height"] + 8}
        save(page.screenshot(full_page=True, clip=clip), file)


def mlflow(stored, file):
    logged = tracking.where_logged(stored.folder)
    first = next(condition for condition in stored.manifest.conditions if condition.kind)
    with ui.serve(logged.uri, 0) as server, browser.page(1720, 720) as page:
        page.goto(logged.page(server.address) + "&compareRunsMode=CHART")
        page.get_by_role("button", name="Close").last.click()  # the chat panel
        wanted = re.escape(points.name(first.assessor, first.algorithm)) + "/accuracy(_drop|_retention)?$"
        page.get_by_placeholder("Search metric charts").fill(wanted)
        page.wait_for_timeout(8000)
        save(page.screenshot(), file)


if __name__ == "__main__":
    run, folder = StoredRun.open(sys.argv[1]), Path(sys.argv[2] if len(sys.argv) > 2 else "docs/images")
    folder.mkdir(exist_ok=True)
    report(run, folder / "report.png")
    mlflow(run, folder / "mlflow.png")
