"""The events that the node records, and what each is in PS3.15 A.5.3."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

SUCCESS, MINOR_FAILURE, SERIOUS_FAILURE = 0, 4, 8
OUTCOMES = {SUCCESS: "success", MINOR_FAILURE: "minor failure", SERIOUS_FAILURE: "serious failure"}

Name: TypeAlias = Literal[
    "started", "stopped", "configured", "chain begun", "gap", "audit read",
    "received", "received again", "replaced", "queried", "pulled", "sending", "sent", "recalled",
    "searched", "listed", "viewed", "exported", "uploaded", "released", "rejected", "corrected", "withdrawn",
    "deleted", "retried", "resent", "rerun", "cancelled", "echoed",
    "login", "logout", "account changed", "token changed", "access denied", "caller rejected", "tls failed",
]  # fmt: skip


class Code(NamedTuple):
    value: str
    meaning: str
    scheme: str = "DCM"


@dataclass(frozen=True)
class Kind:
    event: Code
    action: Literal["C", "R", "U", "D", "E"]  # create, read, update, delete or execute
    type: Code | None = None
    failure: int = SERIOUS_FAILURE  # its outcome when it fails


ACTIVITY = Code("110100", "Application Activity")
LOG_USED = Code("110101", "Audit Log Used")
BEGIN_TRANSFER = Code("110102", "Begin Transferring DICOM Instances")
ACCESSED = Code("110103", "DICOM Instances Accessed")
TRANSFERRED = Code("110104", "DICOM Instances Transferred")
STUDY_DELETED = Code("110105", "DICOM Study Deleted")
EXPORT = Code("110106", "Export")
IMPORT = Code("110107", "Import")
QUERY = Code("110112", "Query")
ALERT = Code("110113", "Security Alert")
AUTHENTICATION = Code("110114", "User Authentication")

_NODE_AUTHENTICATION = Code("110126", "Node Authentication")
_USER_CHANGED = Code("110137", "User Security Attributes Changed")
_RESCHEDULED = Code("RESCHEDULE", "Job Rescheduled", "99JAWNODE")

EVENTS: dict[Name, Kind] = {
    "started": Kind(ACTIVITY, "E", Code("110120", "Application Start")),
    "stopped": Kind(ACTIVITY, "E", Code("110121", "Application Stop")),
    "configured": Kind(ALERT, "E", Code("110131", "Software Configuration")),
    "chain begun": Kind(ALERT, "E", Code("110134", "Audit Recording Started")),
    "gap": Kind(ALERT, "E", Code("GAP", "Audit Trail Incomplete", "99JAWNODE")),
    "audit read": Kind(LOG_USED, "R"),
    "received": Kind(TRANSFERRED, "C"),
    "received again": Kind(TRANSFERRED, "R"),
    "replaced": Kind(TRANSFERRED, "U"),
    "queried": Kind(QUERY, "E", failure=MINOR_FAILURE),
    "pulled": Kind(TRANSFERRED, "C"),
    "sending": Kind(BEGIN_TRANSFER, "E"),
    "sent": Kind(TRANSFERRED, "R", failure=MINOR_FAILURE),
    "recalled": Kind(TRANSFERRED, "R"),
    "searched": Kind(QUERY, "E"),
    "listed": Kind(ACCESSED, "R"),
    "viewed": Kind(ACCESSED, "R"),
    "exported": Kind(EXPORT, "R"),
    "uploaded": Kind(IMPORT, "C", failure=MINOR_FAILURE),
    "released": Kind(ACCESSED, "U"),
    "rejected": Kind(ACCESSED, "U"),
    "corrected": Kind(ACCESSED, "U"),
    "withdrawn": Kind(ACCESSED, "D"),
    "deleted": Kind(STUDY_DELETED, "D"),
    "retried": Kind(ALERT, "E", _RESCHEDULED),
    "resent": Kind(ALERT, "E", _RESCHEDULED),
    "rerun": Kind(ALERT, "E", _RESCHEDULED),
    "cancelled": Kind(ALERT, "E", Code("CANCEL", "Job Cancelled", "99JAWNODE")),
    "echoed": Kind(ALERT, "E", Code("ECHO", "Peer Verified", "99JAWNODE"), MINOR_FAILURE),
    "login": Kind(AUTHENTICATION, "E", Code("110122", "Login"), MINOR_FAILURE),
    "logout": Kind(AUTHENTICATION, "E", Code("110123", "Logout")),
    "account changed": Kind(ALERT, "E", _USER_CHANGED),
    "token changed": Kind(ALERT, "E", _USER_CHANGED),
    "access denied": Kind(ALERT, "E", Code("110132", "Use of Restricted Function"), MINOR_FAILURE),
    "caller rejected": Kind(ALERT, "E", _NODE_AUTHENTICATION, MINOR_FAILURE),
    "tls failed": Kind(ALERT, "E", _NODE_AUTHENTICATION, MINOR_FAILURE),
}
