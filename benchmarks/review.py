"""The review page's images, from a real node with simulated CBCTs of 600 x 600 x 450.

python -m benchmarks.review [--reviewers N] [--folder KEPT] [steps] [memory] [receipt]

Each reviewer has a scan of their own, and scrolls without a break. The first run simulates the scan, which takes
minutes. A run in a kept folder need not analyse it again. Memory is the proportional set size of the node and all its
children. The browsers and the sender would be other machines, so here they are as light as can be: bare HTTP
connections, and DCMTK's storescu.
"""

import argparse
import os
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from urllib.parse import urlencode

import numpy as np
import psutil
from sqlalchemy import insert, select

from benchmarks.inputs import Input
from benchmarks.speed.nodes import tool
from benchmarks.speed.processes import family
from dicom_io.writers.ct import ct_images, save_images
from node.index.tables import Instance, PublishedResult, Series, Study
from tests.helpers.common import small_volume
from tests.helpers.node_process import Pacs, launch
from tests.helpers.web import add_accounts, log_in

SCAN = Input("cbct", (450, 600, 600), (0.2,) * 3)
PANE, QUICK_SAMPLES, STEPS = (520, 440), 70_000, 30  # as the page asks in a window of 1920 x 1080
STEPS_A_SECOND = 10  # of each reviewer: a wheel that is turned briskly
SLICES, TURNS = 300, 5  # of receipt
CAMERAS = {"axial": [(1, 0, 0), (0, 1, 0)], "coronal": [(1, 0, 0), (0, 0, -1)], "sagittal": [(0, 1, 0), (0, 0, -1)]}
_EVERY_VIEW_SECONDS = 1.5 * STEPS * (1 + len(CAMERAS)) / STEPS_A_SECOND  # with time for late steps


class Reviewer:
    def __init__(self, address, number, result):
        self.client, self.result = log_in(address, "rita"), result
        self._connection = HTTPConnection(address.removeprefix("http://"))
        self._headers = {"Cookie": "; ".join(map("=".join, self.client.cookies.items()))}
        self.page, self.api = f"/studies/{number}/results/{result}", f"/api/v1/studies/{number}/series/{number}/scan"

    def open(self):
        """Seconds from the click in the queue to the first image."""
        started = time.perf_counter()
        self.client.get(self.page).raise_for_status()
        self.facts = self.client.get(self.api, params={"result": self.result}).raise_for_status().json()
        self._connection.close()  # which the node does to an idle one
        self.step(self.address("section", 0))
        return time.perf_counter() - started

    def address(self, view, number):
        guide, outline = self.facts["guide"], [*range(len(self.facts["segments"]))]
        order = {"result": self.result, "width": PANE[0], "height": PANE[1], "outline": outline}
        order |= dict(zip(("black", "white"), guide["window"], strict=True))
        up, level = np.array(guide["up"]), np.mean(guide["heights_mm"])
        if view == "panorama":
            order |= {"along_mm": guide["length_mm"] / 2 + number, "height_mm": level, "width": 2 * PANE[0]}
            order["mm_per_pixel"] = 0.2
        else:
            if view == "section":
                at, mm = 60 + 2 * number, 0.14
                centre, camera = guide["stations"][at] + level * up, [guide["outward"][at], -up]
            else:
                middle, camera, mm = np.mean(guide["stations"], 0) + (level + 5) * up, CAMERAS[view], 0.25
                centre = middle + 0.2 * number * np.cross(*camera)
            order |= {"centre": centre.tolist(), "right": [*map(float, camera[0])], "down": [*map(float, camera[1])]}
            order |= {"mm_per_pixel": mm, "pitch_mm": mm * np.sqrt(np.prod(PANE) / QUICK_SAMPLES).item()}
        return f"{self.api}/{view if view == 'panorama' else 'plane'}?{urlencode(order, doseq=True)}"

    def step(self, address):
        """In milliseconds."""
        started = time.perf_counter()
        self._connection.request("GET", address, headers=self._headers)
        answer = self._connection.getresponse()
        assert answer.read().startswith(b"\xff\xd8"), answer.status
        return 1000 * (time.perf_counter() - started)

    def scroll(self, stop, delay=0):
        """When each step ended, and how long it took. One that is late delays the next, as on the page."""
        addresses, steps = [self.address(view, number) for view in ("section", *CAMERAS) for number in range(STEPS)], []
        self._connection.close()
        stop.wait(delay)
        while True:
            took = self.step(addresses[len(steps) % len(addresses)])
            steps.append((time.perf_counter(), took))
            if stop.wait(1 / STEPS_A_SECOND - took / 1000):
                return steps

    def mend(self):
        self.client.post(f"/api/v1{self.page}/draft", json={}).raise_for_status()


def copy_study(sessions, number):
    """In the index alone. The node decodes each copy as a scan of its own."""
    with sessions.begin() as session:
        for table, changes in {
            Study: {"id": number, "uid": f"1.{number}"},
            Series: {"id": number, "study_id": number},
            Instance: {"series_id": number},
            PublishedResult: {"series_id": number},
        }.items():
            first = table.id if "id" in changes else table.series_id
            for row in session.execute(select(table.__table__).where(first == 1)).mappings().all():
                session.execute(insert(table.__table__), {key: row[key] for key in row if key != "id"} | changes)


def gigabytes(pid):
    total = 0
    for process in family(pid):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 1e9


def spread(times):
    return "median {:.0f} ms, 95% within {:.0f}, longest {:.0f}".format(*np.percentile(times, (50, 95, 100)))


@contextmanager
def scrolling(reviewers):
    """Gives a list, which afterwards has the steps of all. People do not scroll in time with each other."""
    stop, steps, delays = Event(), [], np.random.default_rng().uniform(0, 1 / STEPS_A_SECOND, len(reviewers))
    with ThreadPoolExecutor(len(reviewers)) as pool:
        working = [pool.submit(it.scroll, stop, delay) for it, delay in zip(reviewers, delays, strict=True)]
        try:
            time.sleep(0.5)
            yield steps
        finally:
            stop.set()
    steps += [step for each in working for step in each.result()]


def peak_while(pid, work, reviewers):
    """All at once."""
    with ThreadPoolExecutor(len(reviewers)) as pool:
        working, peak = [pool.submit(work, it) for it in reviewers], 0
        while not all(it.done() for it in working):
            peak = max(peak, gigabytes(pid))
            time.sleep(0.1)
    return peak, [it.result() for it in working]


def time_steps(reviewer):
    for view in ("section", *CAMERAS, "panorama"):
        print(f"A step, {view}: {spread([reviewer.step(reviewer.address(view, number)) for number in range(STEPS)])}")


def time_receipt(node, reviewers):
    """Of MR series, which the node stores and then skips: by turns alone, and while all scroll."""
    images = ct_images(small_volume(shape=(10, 512, 512)), Modality="MR", SOPClassUID="1.2.840.10008.5.1.4.1.1.4")
    options = ["-aet", "PACS", "-aec", "JAWNODE", "--repeat", SLICES // len(images), "--invent-series", SLICES]

    def receive(files):
        command = map(str, [tool("storescu"), *options, "127.0.0.1", node.port, *files])
        started = time.perf_counter()
        subprocess.run([*command], env={**os.environ, "TCP_NODELAY": "1"}, check=True)
        return started, time.perf_counter()

    alone, beside, times = [], [], []
    with TemporaryDirectory() as folder:
        receive(files := save_images(images, Path(folder)))
        for _ in range(TURNS):
            time.sleep(0.5)
            alone.append(np.diff(receive(files)).item())
            with scrolling(reviewers) as steps:
                start, end = receive(files)
            beside.append(end - start)
            times += [took for at, took in steps if start < at and at - took / 1000 < end]
    first, second = statistics.median(alone), statistics.median(beside)
    print(f"Receipt of {SLICES} slices: {first:.2f} s alone, {second:.2f} s as all scroll, ratio {second / first:.2f}")
    print(f"Meanwhile each took {len(times) / sum(beside) / len(reviewers):.1f} steps a second: {spread(times)}")


def held_result(node, count):
    """Its ID, which the copies of its study share."""
    with node.sessions.begin() as session:
        is_new = session.scalar(select(Series.id).limit(1)) is None
    if is_new:
        add_accounts(node.sessions)
        node.send(sorted(SCAN.studies()[0].iterdir()))
        with node.sessions.begin() as session:
            series_uid = session.scalar(select(Series.uid))
        assert node.wait_for_state(series_uid).state == "held"
        for number in range(2, count + 1):
            copy_study(node.sessions, number)
            (node.data_dir / "results" / str(number)).symlink_to("1")
    with node.sessions.begin() as session:
        return session.scalar(select(PublishedResult).limit(1)).short_id


def main(parts, count, folder):
    with ExitStack() as stack:
        folder = folder or Path(stack.enter_context(TemporaryDirectory()))
        folder.mkdir(exist_ok=True)
        node = launch(stack, folder, [Pacs().start()], settings="settle_seconds = 0.5\nincomplete_wait_seconds = 0")
        result, pid = held_result(node, count), node.process.pid
        first, *_ = reviewers = [Reviewer(f"http://127.0.0.1:{node.web_port}", it + 1, result) for it in range(count)]
        time.sleep(1)
        before = gigabytes(pid)

        first.client.get("/review")
        time.sleep(3)  # the reviewer reads the queue
        print(f"{SCAN.size}, simulated. First image: {first.open():.2f} s")
        if "steps" in parts:
            time_steps(first)
        if not {"memory", "receipt"} & set(parts):
            return
        peak, waits = peak_while(pid, Reviewer.open, reviewers)
        print(f"{count} reviewers add {peak - before:.2f} GB as all open scans; the last waits {max(waits):.1f} s")
        if "receipt" in parts:
            time_receipt(node, reviewers)
        if "memory" in parts:
            with scrolling(reviewers):
                peak, _ = peak_while(pid, lambda _: time.sleep(_EVERY_VIEW_SECONDS), reviewers)
                print(f"As they scroll: {peak - before:.2f} GB")
                print(f"As each also starts to mend: {peak_while(pid, Reviewer.mend, reviewers)[0] - before:.2f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["steps", "memory", "receipt"])
    parser.add_argument("--reviewers", type=int, default=5)
    parser.add_argument("--folder", type=Path)
    asked = parser.parse_args()
    main(asked.parts, asked.reviewers, asked.folder)
