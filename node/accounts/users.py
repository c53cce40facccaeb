"""Adding, changing and removing accounts. A password is hashed before the first query takes the write lock."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from dicom_io.errors import JawnodeError
from node import audit
from node.accounts.passwords import hash_password
from node.accounts.roles import UserRole
from node.accounts.tables import Account
from node.operations.caller import Conflict, NotFound, one_line

FIRST_ADMIN = "admin"
_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,63}")  # no @, by which the audit trail knows the machine's own accounts


class By(NamedTuple):
    actor: str
    origin: str


CONSOLE = By(audit.local_account(), audit.local_account())


def every_user(session: Session) -> Sequence[Account]:
    return session.scalars(select(Account).order_by(Account.name)).all()


def admins(session: Session) -> Sequence[Account]:
    return session.scalars(select(Account).filter_by(role="admin")).all()


def user_or_none(session: Session, name: str) -> Account | None:
    name = name.strip().lower()
    return session.scalar(select(Account).filter_by(name=name)) if _NAME.fullmatch(name) else None


def find_user(session: Session, name: str) -> Account:
    if (account := user_or_none(session, name)) is None:
        raise NotFound(f"There is no account {name!r}.")
    return account


def add_first_admin(session: Session, password_hash: str | None) -> None:
    """The last administrator cannot be removed, so this happens once."""
    if password_hash and not every_user(session):
        _add(session, Account(name=FIRST_ADMIN, full_name="", role="admin", password_hash=password_hash), CONSOLE)


def add_user(
    session: Session, name: str, *, role: UserRole, password: str, full_name: str = "", by: By = CONSOLE
) -> Account:
    if not _NAME.fullmatch(name := name.strip().lower()):
        raise JawnodeError("A user name has up to 64 letters, digits, dots, hyphens and underscores, and no accent.")
    account = Account(name=name, full_name=_full_name(full_name), role=role, password_hash=hash_password(password))
    if user_or_none(session, name):
        raise Conflict(f"There is already an account {name!r}.")
    _add(session, account, by)
    return account


def _add(session: Session, account: Account, by: By) -> None:
    session.add(account)
    _record(session, account, by, "added")


def change_user(
    session: Session, name: str, *, role: UserRole | None = None, full_name: str | None = None, by: By = CONSOLE
) -> Account:
    """It holds from the account's next request."""
    account = find_user(session, name)
    if role and role != "admin":
        _keep_an_admin(session, account)
    if role == "reviewer" and account.role != role:
        account.tokens.clear()  # an administrator may have made them, and they must not come to release results
    account.role = role or account.role
    account.full_name = account.full_name if full_name is None else _full_name(full_name)
    _record(session, account, by, "changed")
    return account


def set_password(session: Session, name: str, password: str, *, by: By = CONSOLE) -> Account:
    """Whoever knew the old one is logged out, and loses any token that they made with it."""
    password_hash = hash_password(password)
    account = find_user(session, name)
    account.password_hash = password_hash
    account.logins.clear()
    account.tokens.clear()
    _record(session, account, by, "password changed")
    return account


def remove_user(session: Session, name: str, *, by: By = CONSOLE) -> None:
    account = find_user(session, name)
    _keep_an_admin(session, account)
    _record(session, account, by, "removed")
    session.delete(account)


def _keep_an_admin(session: Session, leaving: Account) -> None:
    if list(admins(session)) == [leaving]:
        raise Conflict(f"{leaving.name} is the only administrator. Add another first.")


def _full_name(words: str) -> str:
    return one_line(words, "the person") if words.strip() else ""


def _record(session: Session, account: Account, by: By, note: str) -> None:
    facts: dict[str, Any] = {"account": account.name, "role": account.role, "full_name": account.full_name}
    audit.record(session, "account changed", actor=by.actor, origin=by.origin, note=note, **facts)
