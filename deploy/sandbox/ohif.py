"""OHIF: fetched once from npm, and served on loopback with a read-only way through to Orthanc."""

import base64
import hashlib
import os
import shutil
import subprocess
import tarfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from http import HTTPStatus
from http.client import HTTPConnection
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any

from dicom_io.errors import JawnodeError

VERSION, PORT = "3.12.10", 3000

_SHA512 = "0kuF66Mq9c9dMD++bUsTjMrJpXJwaZhz9B4uS244DawAjSkTwIYFU93pxPuRUQixaRi7QAHlF3Fe1qudBlZrmA=="
_SETTINGS = Path(__file__).parent.parent / "ohif" / "app-config.js"
_UNUSED = "package/dist/ort/"  # two thirds of the package, for tools that download models
_NO_OTHER_HOST = "default-src 'self' 'unsafe-inline' 'unsafe-eval' blob: data:"


def installed() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jawnode" / f"ohif-{VERSION}"


def install() -> None:
    if not (npm := shutil.which("npm")):
        raise JawnodeError("OHIF comes from npm, which is not installed (Debian: npm).")
    installed().parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=installed().parent) as scratch:
        command = [npm, "pack", "--loglevel=error", f"@ohif/app@{VERSION}"]
        if subprocess.run(command, cwd=scratch, stdout=subprocess.DEVNULL).returncode:
            raise JawnodeError("npm could not fetch OHIF. Check the network and npm's registry, then try again.")
        (package,) = Path(scratch).glob("*.tgz")
        if hashlib.sha512(package.read_bytes()).digest() != base64.b64decode(_SHA512):
            raise JawnodeError(f"What npm fetched is not OHIF {VERSION}: its checksum differs. Check npm's registry.")
        with tarfile.open(package) as archive:
            archive.extractall(scratch, (item for item in archive if not item.name.startswith(_UNUSED)))
        Path(scratch, "package", "dist").rename(installed())


@contextmanager
def serving(orthanc_port: int) -> Iterator[None]:
    with ThreadingHTTPServer(("127.0.0.1", PORT), partial(_Handler, orthanc_port)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


class _Handler(SimpleHTTPRequestHandler):
    def __init__(self, orthanc_port: int, *connection: Any) -> None:
        self._orthanc_port = orthanc_port
        with suppress(ConnectionError):  # OHIF drops the requests of a view that it leaves
            super().__init__(*connection, directory=installed())

    def do_GET(self) -> None:
        if self.headers.get("Host", "").partition(":")[0] not in ("127.0.0.1", "localhost"):
            self.send_error(HTTPStatus.MISDIRECTED_REQUEST)  # a web page that has pointed its own name at loopback
        elif self.path.startswith("/dicom-web/"):
            self._ask_orthanc()
        else:
            super().do_GET()

    def translate_path(self, path: str) -> str:
        if path == f"/{_SETTINGS.name}":
            return str(_SETTINGS)
        file = super().translate_path(path)
        return file if Path(file).is_file() else super().translate_path("/index.html")  # OHIF has routes of its own

    def end_headers(self) -> None:
        self.send_header("Content-Security-Policy", _NO_OTHER_HOST)
        super().end_headers()

    def log_message(self, *_: object) -> None:
        """Addresses name studies."""

    def _ask_orthanc(self) -> None:
        """With our Host, from which Orthanc makes the addresses of bulk data."""
        headers = {name: self.headers[name] for name in ("Accept", "Host") if name in self.headers}
        with closing(HTTPConnection("127.0.0.1", self._orthanc_port)) as orthanc:
            orthanc.request("GET", self.path, headers=headers)
            answer = orthanc.getresponse()
            self.send_response(answer.status)
            self.send_header("Content-Type", answer.getheader("Content-Type", "text/plain"))
            self.end_headers()
            shutil.copyfileobj(answer, self.wfile)
