"""The audit trail: who did what, written in the transaction that does it."""

from node.audit.events import EVENTS, Name
from node.audit.recording import Subject, events_of, local_account, record
from node.audit.repeats import Looks, Refusals

__all__ = ["EVENTS", "Looks", "Name", "Refusals", "Subject", "events_of", "local_account", "record"]
