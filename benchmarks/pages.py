"""How long the dashboard's pages and the API take, from a real node with 100,000 studies and a million audit events.

python -m benchmarks.pages [FOLDER]

The filled index takes about 9 GB. In FOLDER it is kept, and used again.
"""

import statistics
import sys
import time
from contextlib import ExitStack
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.crowded_index import DAYS, EVENTS, OLDEST_NAME, STUDIES, fill
from dicom_io.writers.ct import ct_images
from node.accounts.users import add_user
from node.index.database import database_file
from tests.conftest import simulate
from tests.helpers.common import radiograph
from tests.helpers.node_process import Pacs, launch
from tests.helpers.web import log_in

BAR_MS, REPEATS = 200, 3
PASSWORD = "a password for the benchmark alone"
SETTINGS = "settle_seconds = 0.2"


def prepare(folder):
    print(f"Filling an index with {STUDIES:,} studies and {EVENTS:,} audit events", file=sys.stderr)
    with ExitStack() as stack:
        node = launch(stack, folder, [Pacs().start()], settings=SETTINGS)
        for images in (ct_images(simulate().volume), [radiograph()]):
            assert node.wait_for_state(node.route(images)).state == "delivered"
        with node.sessions.begin() as session:
            for role in ("admin", "reviewer"):
                add_user(session, role, role=role, password=PASSWORD)
    node.sessions.kw["bind"].dispose()
    fill(database_file(node.data_dir))
    (folder / "filled").touch()


def requests(admin):
    """Who asks, for what, and the body of a POST."""
    ct, ceph = (admin.get(f"/api/v1/studies/{number}").json()["series"][0]["results"][0]["id"] for number in (1, 2))
    ct, ceph = f"/studies/1/results/{ct}", f"/studies/2/results/{ceph}"
    long_ago = time.time() - (DAYS - 2) * 86400
    old_day = date.today() - timedelta(days=DAYS - 2)
    both = [
        *(f"/studies?{query}" for query in (
            "", "q=müller", "q=a", f"q={OLDEST_NAME.replace('^', ' ')}", "q=ACC000000100", "q=nobody", "q=%25",
            "q=acc cc0 c00 000 acc0 cc00 c000 zzz", "q=ACC00000",
            "q=nobody&only=delivered", "q=nobody&only=skipped", "q=smith&only=held",
            *(f"only={name}" for name in ("delivered", "held", "failed", "active", "review", "flagged", "uploaded")),
            "only=stuck", "only=to_remove", "q=smith&only=active",
            f"before={long_ago}_1",
        )),
        "/studies/1", "/studies/2", "/studies/50000", ct, ceph,
        *(f"/audit?{query}" for query in (
            "", "before=2000", "actor=PACS", "actor=PACS&event=login", "actor=PACS&event=login&failed=true",
            "event=viewed&failed=true", "failed=true", "patient=Smith Anna", "patient=Smith Anna&actor=nobody",
            "patient=smith", "patient=a", "patient=zebedee", "patient=ACC000000100", "patient=smith&event=login",
            "patient=ACC00000", "patient=smith&failed=true", "patient=smith&actor=user3",
            f"patient=Smith Anna&until={old_day}",
            "patient=nobody", "study=1.2.3", f"until={old_day}", f"since={old_day}&event=deleted",
        )),
        "/accounts",
    ]  # fmt: skip
    charts = [f"{path}?period={period}" for path in ("/", "/api/v1/overview") for period in ("day", "week", "month")]
    paths = [
        *charts,
        "/review",
        "/upload",
        "/me",
        "/metrics",
        *both,
        *(f"/api/v1{path}" for path in both),
        "/api/v1/status",
    ]
    paths += [f"/api/v1{ct}/picture", f"/api/v1{ceph}/picture", f"/api/v1{ct}/files/mandible.stl"]
    yield from (("admin", path, None) for path in paths)
    yield "reviewer", ceph, None
    yield "reviewer", ceph, {"changes": {}}


def measure(folder):
    """The first answer counts too: it compiles the page's template and its queries."""
    with ExitStack() as stack:
        node = launch(stack, folder, [Pacs().start()], settings=SETTINGS)
        address = f"http://127.0.0.1:{node.web_port}"
        clients = {role: log_in(address, role, PASSWORD) for role in ("admin", "reviewer")}
        print("| Request | Role | First, ms | Median, ms |\n|---|---|---|---|")
        rows = []
        for role, path, body in requests(clients["admin"]):
            times = []
            for _ in range(1 + REPEATS):
                started = time.perf_counter()
                clients[role].request("POST" if body else "GET", path, json=body).raise_for_status()
                times.append(1000 * (time.perf_counter() - started))
            rows.append((times[0], statistics.median(times[1:]), name := f"{'POST ' * bool(body)}{path}"))
            print(f"| `{name}` | {role} | {rows[-1][0]:.0f} | {rows[-1][1]:.0f} |", flush=True)
        time_tables(clients["admin"])
    return rows


def time_tables(admin):
    """These are downloads, which the bar does not apply to. Each audits every patient in it."""
    print("\n| Table of measurements | Seconds | kB |\n|---|---|---|")
    for form in ("csv", "xlsx"):
        started = time.perf_counter()
        table = admin.get(f"/api/v1/measurements.{form}", params={"q": "ACC000001"}).raise_for_status()
        print(f"| {form}, 1,000 studies | {time.perf_counter() - started:.2f} | {len(table.content) // 1000} |")


def main(kept=None):
    with TemporaryDirectory() as scratch:
        folder = Path(kept or scratch).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / "filled").exists():
            if any(folder.iterdir()):
                sys.exit(f"{folder} is neither empty nor filled. Name another.")
            prepare(folder)
        rows = measure(folder)
    first, median = (max(rows, key=lambda row: row[column]) for column in (0, 1))
    print(f"\nSlowest of {len(rows)}: first {first[0]:.0f} ms ({first[2]}), median {median[1]:.0f} ms ({median[2]}).")
    if max(first[0], median[1]) > BAR_MS:
        sys.exit(f"That is over {BAR_MS} ms.")


if __name__ == "__main__":
    main(*sys.argv[1:])
