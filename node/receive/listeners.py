"""Every way in: DICOM, DICOM over TLS, and the web port."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial

from dicom_io.network.incoming_instance import Sink
from dicom_io.network.storage_scp import Receiver
from node import audit
from node.config.settings import Config
from node.delivery.storage_commitment import take_report
from node.index.database import Sessions
from node.peers.directory import check_protocols, is_known, own_context, why_unknown
from node.receive.store import Intake
from node.receive.stow_rs import Stow
from node.web import Dashboard, serving


@dataclass(frozen=True)
class Listeners:
    dicom: Receiver
    stow: Stow

    def studies_arriving(self) -> set[str]:
        return self.dicom.studies_arriving() | self.stow.studies_arriving()


@contextmanager
def listening(config: Config, sessions: Sessions, intake: Intake) -> Iterator[Listeners]:
    check_protocols(config)
    dicom, senders = config.dicom, {peer.ae_title for peer in config.peers if peer.accept_from}
    refusals = audit.Refusals(sessions)

    def refuse(name: audit.Name, caller: str, address: str, cause: str) -> None:
        refusals.note(name, actor=caller, origin=address, note=cause)

    sink = Sink(
        intake.store,
        intake.slot,
        intake.check_room,
        dicom.max_instance_mb,
        on_failure=partial(refuse, "received"),
        on_ended=intake.transfer_ended,
    )
    stow = Stow(config, sink, refusals)
    with closing(refusals), serving(config, [stow.router], Dashboard(config, sessions)):
        receiver = Receiver(
            ae_title=dicom.ae_title,
            address=(dicom.host, dicom.port),
            is_known=partial(is_known, config),
            why_unknown=partial(why_unknown, config),
            sink=sink,
            may_store=senders.__contains__,
            take_report=partial(take_report, sessions),
            on_rejection=partial(refuse, "caller rejected"),
            on_tls_failure=partial(refuse, "tls failed", "unknown"),
            max_associations=dicom.max_associations,
            idle_seconds=dicom.idle_seconds,
        )
        with closing(receiver):
            if dicom.tls_port:
                receiver.listen((dicom.host, dicom.tls_port), own_context(config, server=True))
            yield Listeners(receiver, stow)
