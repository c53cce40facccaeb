"""Orthanc, run with the settings and the routing rule of deploy/orthanc."""

import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import environ, pathsep
from pathlib import Path

from dicom_io.errors import JawnodeError

HTTP_PORT, DICOM_PORT = 8042, 4242  # as in orthanc.json
NO_DELAY = {"TCP_NODELAY": "1"}  # DCMTK's setting, without which each image waits 40 ms

_SETTINGS = Path(__file__).parent.parent / "orthanc"
_PLUGIN = "ORTHANC_DICOMWEB_PLUGIN"
DICOMWEB_PLUGIN = Path(environ.get(_PLUGIN, "/usr/share/orthanc/plugins/libOrthancDicomWeb.so"))


def program() -> str:
    if not (found := shutil.which("Orthanc", path=f"{environ['PATH']}{pathsep}/usr/sbin")):
        raise JawnodeError("Orthanc is not installed (Debian: orthanc and orthanc-dicomweb).")
    if not DICOMWEB_PLUGIN.exists():
        raise JawnodeError(f"Orthanc's DICOMweb plugin is missing (Debian: orthanc-dicomweb). {_PLUGIN} can name it.")
    return found


@contextmanager
def running(folder: Path) -> Iterator["subprocess.Popen[bytes]"]:
    shutil.copytree(_SETTINGS, folder, dirs_exist_ok=True)
    command = [program(), "--logfile=orthanc.log", "orthanc.json"]
    with subprocess.Popen(command, cwd=folder, env=environ | NO_DELAY) as process:
        try:
            while not _answers():
                if process.poll() is not None:
                    raise JawnodeError(f"Orthanc did not start. {folder / 'orthanc.log'} says why.")
                time.sleep(0.1)
            yield process
        finally:
            process.terminate()


def _answers() -> bool:
    with suppress(ConnectionError), socket.create_connection(("127.0.0.1", HTTP_PORT)):
        return True
    return False
