"""Many uploads at once."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

from dicom_io.errors import InputError
from node.hosts.heartbeat import Heartbeat
from node.monitoring import endpoints
from node.operations import uploads
from tests.helpers.common import wait_for
from tests.helpers.web import WebSite


def test_sixty_waiting_uploads_hold_up_neither_readiness_nor_metrics_nor_pages(tmp_path, monkeypatch):
    waiting, go_on = [], Event()

    def slow_child(*_, seconds):
        waiting.append(1)
        go_on.wait()
        raise InputError("It is no zip.")

    monkeypatch.setattr(uploads, "call_in_child", slow_child)
    with WebSite(tmp_path).listening() as site, ThreadPoolExecutor(60) as pool:
        client, beat = site.as_role("admin"), Heartbeat(site.config, site.sessions, "all")
        sent = [pool.submit(client.post, "/api/v1/uploads?name=a.zip", content=b"PK") for _ in range(60)]
        try:
            wait_for(lambda: len(waiting) == 60, 30)
            with endpoints.watching(site.config, site.sessions, beat):
                answers = [client.get(path, timeout=5) for path in ("/readyz", "/metrics", "/api/v1/studies")]
        finally:
            go_on.set()
        assert [answer.status_code for answer in answers] == [200] * 3
        assert all("It is no zip." in upload.result().text for upload in sent)
