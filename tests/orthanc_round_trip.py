"""Runs inside a network namespace: starts the sandbox, stores a study in Orthanc, and saves what joins it.

python -m tests.orthanc_round_trip STORESCU INPUT_FOLDER WORK_FOLDER
"""

import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from tests.support import REPOSITORY, jawnode, wait_for


def get(path):
    with suppress(OSError), build_opener(ProxyHandler({})).open(f"http://127.0.0.1:8042{path}") as response:
        return response.read()
    return None


def results():
    (study,) = json.loads(get("/studies"))
    every = json.loads(get(f"/studies/{study}/series"))
    return [
        instance for series in every if series["MainDicomTags"]["Modality"] != "CT" for instance in series["Instances"]
    ]


def main(storescu, source, work):
    sandbox = subprocess.Popen([REPOSITORY / "deploy" / "orthanc" / "sandbox.sh", work / "sandbox"])
    try:
        wait_for(lambda: get("/system"))
        subprocess.run(
            [storescu, "-xt", "-aet", "SCANNER", "-aec", "PACS", "+sd", "127.0.0.1", "4242", source], check=True
        )
        wait_for(lambda: len(results()) >= 3, seconds=180)
        time.sleep(4)  # the study turns stable again, which is when a routing loop would start
        for number, instance in enumerate(results()):
            (work / f"result-{number}.dcm").write_bytes(get(f"/instances/{instance}/file"))
        (work / "index.json").write_text(jawnode("studies", "list", "--json", cwd=work / "sandbox").stdout)
    finally:
        sandbox.terminate()
        sandbox.wait(60)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
