"""The conformance statement's tables, from the code. `python -m tests.helpers.conformance_tables` rewrites them."""

import csv
import re
from contextlib import closing
from importlib.metadata import version
from io import StringIO

from pydicom import uid

from dicom_io.network import query_retrieve, storage_commitment, storage_scu, tls, transfer_syntaxes
from dicom_io.network.incoming_instance import Sink
from dicom_io.network.storage_scp import Receiver
from dicom_io.reading import facts
from dicom_io.reading.radiograph import image
from node.audit import EVENTS
from node.config.settings import Dicom
from tests.helpers.common import REPOSITORY

PAGE = REPOSITORY / "docs" / "conformance.md"
ACCEPTED = PAGE.with_name("accepted.csv")
_MAKERS_OF_INPUT = ("ct.py", "dx.py")


def _table(headings, rows):
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in [headings, ["---"] * len(headings), *rows])


def _named(value):
    return uid.UID(value).name, value


def created_classes():
    writers = [file for file in (REPOSITORY / "dicom_io/writers").rglob("*.py") if file.name not in _MAKERS_OF_INPUT]
    return {getattr(uid, name) for file in writers for name in re.findall(r"uid\.(\w+Storage)\b", file.read_text())}


def _offered():
    receiver = Receiver(ae_title="JAWNODE", address=("127.0.0.1", 0), is_known=bool, sink=Sink(print))
    with closing(receiver):
        return receiver._entity, receiver._without_storage[0], receiver._storage.answering([])


def accepted():
    *_, storage = _offered()
    classes = [("SOP class", *each) for each in sorted(_named(each.abstract_syntax) for each in storage)]
    syntaxes = [("Transfer syntax", *_named(each)) for each in storage[0].transfer_syntax]
    csv.writer(text := StringIO(), lineterminator="\n").writerows([("Kind", "Name", "UID"), *classes, *syntaxes])
    return text.getvalue()


def tables():
    entity, verification, storage = _offered()
    uses = dict.fromkeys(facts._VOLUME_CLASSES, "CT, CBCT") | dict.fromkeys(image._RADIOGRAPH_CLASSES, "Cephalogram")
    uses |= dict.fromkeys(facts._CAPTURE_CLASSES, "Cephalogram; CT or CBCT if its slices have positions")
    defaults = Dicom()
    codes = sorted({kind.event for kind in EVENTS.values()})
    return {
        "services": _table(
            ["SOP class", "UID", "User", "Provider"],
            [
                (*_named(verification.abstract_syntax), "Yes", "Yes"),
                (f"{len(storage)} storage classes", "[accepted.csv](accepted.csv)", "Results", "Yes"),
                *(
                    (*_named(each), "Yes", "No")
                    for each in (
                        storage_commitment.StorageCommitmentPushModel,
                        query_retrieve.Find,
                        query_retrieve.Move,
                    )
                ),
            ],
        ),
        "analysed": _table(["SOP class", "UID", "Analysed as"], [(*_named(each), uses[each]) for each in sorted(uses)]),
        "created": _table(["SOP class", "UID"], map(_named, sorted(created_classes()))),
        "associations": _table(
            ["Parameter", "Value"],
            [
                ("Release", f"jawnode {version('jawnode')}"),
                ("AE title and port, by default", f"{defaults.ae_title}, {defaults.port}"),
                ("Largest PDU received, bytes", entity.maximum_pdu_size),
                ("Associations accepted at once, by default", defaults.max_associations),
                ("Seconds of silence that end one, by default", defaults.idle_seconds),
                ("Seconds to wait for a connection", entity.connection_timeout),
                ("Seconds to wait for an association", entity.acse_timeout),
                ("Seconds to wait for a response", entity.dimse_timeout),
                ("Largest instance in MB, by default", defaults.max_instance_mb),
                ("Implementation Class UID", entity.implementation_class_uid),
                ("Implementation Version Name", entity.implementation_version_name),
                ("Cipher suites for TLS 1.2", f"`{tls.CIPHERS}`"),
            ],
        ),
        "proposed": _table(["Transfer syntax", "UID"], map(_named, storage_scu._FALLBACKS)),
        "syntaxes": _table(
            ["Decoded transfer syntax", "UID"],
            [_named(each) for each in storage[0].transfer_syntax if each in transfer_syntaxes.DECODED],
        ),
        "audit": _table(
            ["Event", "Code", "The node's names for it"],
            [
                (code.meaning, code.value, ", ".join(name for name in EVENTS if EVENTS[name].event == code))
                for code in codes
            ],
        ),
    }


def current_page():
    page = PAGE.read_text()
    for name, table in tables().items():
        before, mark, rest = page.partition(f"<!-- generated: {name} -->\n")
        assert mark, name
        page = before + mark + table + re.sub(r"\A(\|.*\n)*", "", rest)
    return page


if __name__ == "__main__":
    PAGE.write_text(current_page())
    ACCEPTED.write_text(accepted())
