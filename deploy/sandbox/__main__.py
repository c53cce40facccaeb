"""python -m deploy.sandbox DATA_FOLDER"""

import logging
import socket
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from deploy.sandbox import ohif, orthanc
from dicom_io.errors import JawnodeError
from dicom_io.network.storage_scu import Destination
from models.errors import ModelError
from node.cli.common import say
from node.cli.demo import fresh_logins, generate_studies, route
from node.cli.stopping import idle_until, on_stop_signals
from node.config.settings import TEMPLATE, Config, load_config
from node.monitoring.logs import start_logging
from node.service import running_node

_LOOPBACK = "127.0.0.1"


def run_sandbox(folder: Path) -> None:
    orthanc.program()
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    if not (settings := folder / "jawnode.toml").exists():
        settings.write_bytes(TEMPLATE.read_bytes())
    config = load_config(settings)
    _require_free(ohif.PORT, orthanc.HTTP_PORT, orthanc.DICOM_PORT, config.dicom.port, config.web.port)
    if not ohif.installed().exists():
        say(f"Fetching OHIF {ohif.VERSION} from npm into {ohif.installed()} (49 MB, once) ...")
        ohif.install()

    say("Starting the node, Orthanc and OHIF ...")
    with orthanc.running(folder) as pacs, running_node(config) as sessions, ohif.serving(orthanc.HTTP_PORT):
        if not (loaded := folder / "demo-loaded").exists():
            _load_demo()
            loaded.touch()
        for line in _directions(config, settings, fresh_logins(sessions)):
            say(line)
        idle_until(lambda: pacs.poll() is not None)
        if pacs.returncode:
            raise JawnodeError(f"Orthanc has stopped. {folder / 'orthanc.log'} says why.")


def _require_free(*ports: int) -> None:
    """Or the demo's studies could go to an Orthanc that is not ours, such as the service that Debian starts."""
    for port in ports:
        try:
            socket.create_server((_LOOPBACK, port)).close()
        except OSError:
            hint = "If it is Debian's own Orthanc: sudo systemctl stop orthanc"
            raise JawnodeError(f"The sandbox needs port {port}. Stop the program that has it. {hint}") from None


def _load_demo() -> None:
    say("Orthanc gets the demo's four studies.")
    with TemporaryDirectory(prefix="jawnode-sandbox-") as scratch:
        for files in generate_studies(Path(scratch), say).values():
            route(files, "SCANNER", Destination("PACS", _LOOPBACK, orthanc.DICOM_PORT))


def _directions(config: Config, settings: Path, logins: list[str]) -> list[str]:
    return [
        f"Viewer     http://{_LOOPBACK}:{ohif.PORT}",
        f"Dashboard  http://{_LOOPBACK}:{config.web.port}",
        *(f"           {login}" for login in logins),
        f"Orthanc    http://{_LOOPBACK}:{orthanc.HTTP_PORT}, or DICOM as SCANNER to PACS on port {orthanc.DICOM_PORT}",
        f"Commands   jawnode studies list --config {settings}",
        "Results follow each study within seconds. A CBCT's are held until the reviewer releases them.",
        "Ctrl-C stops everything.",
    ]


if __name__ == "__main__":
    start_logging(logging.WARNING)
    on_stop_signals()
    try:
        with suppress(KeyboardInterrupt):
            run_sandbox(Path(sys.argv[1]))
    except (JawnodeError, ModelError, OSError) as error:
        sys.exit(f"Error: {error}")
