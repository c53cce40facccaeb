"""Commands that set up, run and check the service."""

import sys
from enum import StrEnum
from typing import Annotated

import typer

from dicom_io.errors import JawnodeError
from node.cli.common import DEFAULT_CONFIG, ConfigOption, activity, coloured, print_table, say
from node.cli.stopping import idle_until, on_stop_signals

app = typer.Typer()


class RoleChoice(StrEnum):
    all = "all"
    receiver = "receiver"
    worker = "worker"


@app.command()
def init(config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Write a commented config file, and print the first administrator's password."""
    from node.accounts.passwords import hash_password, new_password
    from node.config.settings import TEMPLATE

    if config.exists():
        raise JawnodeError(f"{config} already exists, and is left as it is.")
    config.parent.mkdir(parents=True, exist_ok=True)
    # The account waits in the config: where the database will be, and whose, is not yet chosen.
    password = new_password()
    first_admin = f'first_admin_hash = "{hash_password(password)}"  # makes "admin", if there is no account yet'
    config.write_text(TEMPLATE.read_text("utf-8").replace("# first_admin_hash", first_admin), "utf-8")
    say(f"Wrote {config}. List your PACS in it, then run `jawnode doctor` and `jawnode serve`.")
    say(f"Log in to the dashboard as admin. Password, shown only now: {password}")


@app.command()
def serve(
    config: ConfigOption = DEFAULT_CONFIG,
    role: Annotated[
        RoleChoice, typer.Option(help="This host's part, where several share PostgreSQL.")
    ] = RoleChoice.all,
) -> None:
    """Receive studies and send back their results, until stopped."""
    from node.config.settings import load_config
    from node.monitoring.logs import start_logging

    settings = load_config(config)
    from node.service import running_node

    start_logging()
    on_stop_signals(lambda *_: sys.exit(0))  # it receives while its models load, so even an early stop must unwind
    with running_node(settings, role.value):
        received: list[int] = []  # an Event has a lock, which this thread could hold when the handler runs
        on_stop_signals(lambda number, _: received.append(number))
        idle_until(lambda: bool(received))


@app.command()
def status(config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Show whether the node is serving, on which runtime, and why not on a faster one."""
    from node.config.settings import load_config
    from node.hosts.status import WorkerStatus, is_serving, serving_hosts

    settings = load_config(config)
    if not (hosts := serving_hosts(settings)):
        if not is_serving(settings):
            raise JawnodeError("The node is not serving. Start its service, or run `jawnode serve`.")
        say("Starting.")
    for host in hosts:
        doing = "Serving." if host.workers or host.role == "receiver" else "Starting: the models are being loaded."
        say(f"{host.machine} ({host.role}): {doing}" if settings.server else doing)
        for number, stored in sorted(host.workers.items()):
            worker = WorkerStatus.model_validate(stored)
            say(f"Worker {number}: {worker.description}")
            for runtime, reason in worker.passed_over.items():
                say(f"  passed over {runtime} ({reason})")


@app.command()
def doctor(config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Check ports, peers, disk, GPU and models. Without a config file, check the defaults."""
    from node.cli.doctor import examine
    from node.config.settings import load_or_default

    settings, checks = load_or_default(config, optional=config == DEFAULT_CONFIG), []
    with activity() as doing:
        for check in examine(settings):
            checks.append(check)
            doing(f"Checking; last done: {check.name}")
    print_table(["Check", "", "Detail"], [[check.name, coloured(check.verdict), check.detail] for check in checks])
    raise typer.Exit(any(check.verdict == "problem" for check in checks))
