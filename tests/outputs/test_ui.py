import json
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import quote

import psutil

from rsweep import results
from rsweep.outputs import tracking
from rsweep.spec.types import Tracking
from tests import browser


@contextmanager
def rsweep_ui(folder):
    """The command's process and the address that it prints."""
    command = [sys.executable, "-c", "from rsweep.cli.tracking import ui; ui()", folder, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


def test_a_browser_opens_the_report_and_two_runs_compared_in_mlflow(stored, tmp_path):
    store = Tracking(uri=f"sqlite:///{tmp_path}/mlflow.db")
    published = results.publish(results.Run(stored), own_code=False, tracking=store)
    logged = tracking.where_logged(stored.folder)
    with browser.page() as page, rsweep_ui(stored.folder.location) as (process, link):
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(f"file://{published.report}")
        assert {url.partition(":")[0] for url in asked} <= {"file", "data"}
        assert page.locator("#verdicts .violated").first.is_visible()
        assert page.evaluate("document.images.length > 0 && [...document.images].every(i => i.naturalWidth)")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

        page.goto(link)
        page.get_by_text("synthetic: hardened").first.wait_for()
        page.goto("about:blank")  # the list of runs rewrites its address, and would undo a mere change of it
        server = link.partition("/#")[0]
        runs, experiments = (
            quote(json.dumps(ids)) for ids in ([*logged.runs.values()], [logged.experiment_id])
        )
        page.goto(f"{server}/#/compare-runs?runs={runs}&experiments={experiments}")
        page.get_by_text("Comparing 2 Runs").first.wait_for()
        page.get_by_role("link", name="pgd/torchattacks.PGD/accuracy", exact=True).wait_for()

        # Logging to a server takes other code in MLflow than logging to its file.
        remote = Tracking(uri=server.replace("//", "//user:hunter2@"), experiment="over http")
        assert results.log(results.Run(stored), remote).startswith(f"{server}/#/experiments/")
        assert b"hunter2" not in stored.folder.get("tracking.json")

        children = psutil.Process(process.pid).children(recursive=True)
        listening = [c for child in children for c in child.net_connections() if c.status == "LISTEN"]
        assert [connection.laddr.ip for connection in listening] == ["127.0.0.1"]
        process.kill()
        _, alive = psutil.wait_procs(children, timeout=10)
        assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive)


def test_ui_without_a_store_says_what_to_do(stored, cli):
    for arguments in ([], ["run"]):
        result = cli("ui", *arguments)
        assert result.exit_code == 2
        assert "rsweep log" in result.stderr


def test_ui_only_points_to_a_server(cli):
    assert cli("ui", "--uri", "http://user:hunter2@127.0.0.1:5000/").stdout == "http://127.0.0.1:5000\n"
