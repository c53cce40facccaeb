"""What can be checked of deploy/ without a container engine or a running systemd. See also test_whole_run.py."""

import re
import subprocess
import sys
import tomllib

import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from deploy.sandbox import ohif
from tests.helpers import conformance_tables
from tests.helpers.common import REPOSITORY, system_tool

DEPLOY = REPOSITORY / "deploy"


def run(tool, *arguments, **options):
    done = subprocess.run([system_tool(tool), *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_every_alert_fires_when_it_should():
    folder = DEPLOY / "prometheus"
    run("promtool", "check", "config", "prometheus.yml", cwd=folder)
    run("promtool", "test", "rules", "alerts.test.yml", cwd=folder)
    alerts = set(re.findall(r"alert: (\w+)", (folder / "alerts.yml").read_text()))
    assert alerts == set(re.findall(r"Jawnode\w+", (folder / "alerts.test.yml").read_text()))
    assert alerts == set(re.findall(r"Jawnode\w+", (REPOSITORY / "docs/monitoring.md").read_text()))


def test_systemd_takes_the_unit_and_rates_it_well(tmp_path):
    unit = tmp_path / "jawnode.service"
    unit.write_text(
        (DEPLOY / "systemd/jawnode.service").read_text().replace("/opt/jawnode/bin/jawnode", sys.executable)
    )
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)
    unit.write_text(unit.read_text() + (DEPLOY / "systemd/gpu.conf").read_text())
    assert "jawnode.service" not in run("systemd-analyze", "verify", unit)


def test_the_gpu_drop_in_loads_the_drivers_first_and_makes_every_device_file():
    lines = (DEPLOY / "systemd/gpu.conf").read_text().splitlines()

    def values(name):
        return [line.removeprefix(f"{name}=").split() for line in lines if line.startswith(f"{name}=")]

    assert values("Wants") == values("After") == [["modprobe@nvidia.service", "modprobe@nvidia_uvm.service"]]
    # With --unified-memory, nvidia-modprobe makes that driver's files and not the card's.
    modprobes = [words for words in values("ExecStartPre") if words[0] == "-+/usr/bin/nvidia-modprobe"]
    assert {"--unified-memory" in words for words in modprobes} == {True, False}
    assert values("DeviceAllow") == [["char-nvidia*", "rwm"]]


def test_compose_keeps_to_loopback_and_has_no_default_password():
    folder = DEPLOY / "compose"
    services = yaml.safe_load((folder / "compose.yaml").read_text())["services"].values()
    ports, volumes = ([item for service in services for item in service.get(key, ())] for key in ("ports", "volumes"))
    assert ports and all(port.startswith("127.0.0.1:") for port in ports)
    variables = [item for service in services for item in service.get("environment", {}).items()]
    passwords = [value for name, value in variables if "PASSWORD" in name]
    assert passwords and all(re.fullmatch(r"\$\{\w+:\?.*\}", value) for value in passwords)
    mounted = [volume.split(":")[0] for volume in volumes if volume.startswith(".")]
    assert mounted and all((folder / name).exists() for name in mounted)
    assert f"@ohif/app@{ohif.VERSION} " in (folder / "Dockerfile").read_text()


def test_the_lock_file_pins_every_dependency_by_hash_and_names_no_registry():
    text = (REPOSITORY / "requirements.lock").read_text()
    entries = [
        line.partition(" --hash=sha256:") for line in re.findall(r"^[^#\s].*", text.replace("\\\n   ", ""), re.M)
    ]
    assert all(hashes for *_, hashes in entries)
    pins = [Requirement(pin) for pin, *_ in entries]
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
    for wanted in map(Requirement, project["project"]["dependencies"] + project["build-system"]["requires"]):
        versions = [str(pin.specifier).removeprefix("==") for pin in pins if pin.name == canonicalize_name(wanted.name)]
        assert versions and all(version in wanted.specifier for version in versions), f"run `make lock` for {wanted}"
    assert "://" not in text
    assert '"resolved"' not in (REPOSITORY / "tests/helpers/openid_provider/package-lock.json").read_text()


def test_the_conformance_statement_is_current():
    assert conformance_tables.PAGE.read_text() == conformance_tables.current_page(), (
        "run: python -m tests.helpers.conformance_tables"
    )
    assert conformance_tables.ACCEPTED.read_text() == conformance_tables.accepted()
