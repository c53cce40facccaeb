"""Logging in and out. A login is a row, so it holds on every host and ends on every host."""

import time
from typing import NamedTuple

from sqlalchemy import bindparam, delete, select, update
from sqlalchemy.orm import Session, joinedload

from dicom_io.errors import JawnodeError
from node import audit
from node.accounts import throttle
from node.accounts.passwords import digest, is_password, new_secret
from node.accounts.tables import Account, Login
from node.accounts.users import user_or_none
from node.config.network import WebProtocols
from node.index.database import Sessions, quick_write, reading

STRANGER = "(unknown)"  # in place of a name that is no account, and may be a password
_ACTIVITY_SECONDS = 20  # activity is noted no more often, so that most requests write nothing
_IS_CURRENT = (Login.active_at > bindparam("active")) & (Login.began_at > bindparam("began"))
# Made once: each image of a scan asks for it.
_CURRENT = select(Login).options(joinedload(Login.account)).where(Login.digest == bindparam("digest"), _IS_CURRENT)


class Current(NamedTuple):
    account: Account
    seconds_left: float  # unless there is more activity


class LoginRefused(JawnodeError):
    """Its words are for the login page."""


class Disabled(LoginRefused):
    def __init__(self) -> None:
        super().__init__("This account is disabled. Ask an administrator.")


class WrongPassword(LoginRefused):
    def __init__(self) -> None:
        super().__init__("The user name or the password is wrong.")


def prove(sessions: Sessions, name: str, password: str, address: str, mark: str) -> Account:
    """`mark` is the browser's, from an earlier login. Each failure is counted and audited."""
    with reading(sessions) as session:
        account = user_or_none(session, name)
        account = None if account and account.signs_on else account
        counters = throttle.counters_for(name.strip().lower(), account, address, mark)
        throttle.check(session, counters)  # a flood is turned away without the write lock
    with sessions.begin() as session:
        counted_at = throttle.count(session, counters)
    is_right = is_password(password, account.password_hash if account else None)
    with sessions.begin() as session:
        if account and is_right:
            throttle.take_back(session, counters, counted_at)
            if not account.is_disabled:
                return account
        actor, note = (account.name, "wrong password") if account else (STRANGER, "no such account")
        audit.record(session, "login", actor=actor, origin=address, failed=True, note="disabled" if is_right else note)
    raise Disabled if is_right else WrongPassword


def log_in(sessions: Sessions, web: WebProtocols, proven: Account, address: str) -> str:
    """The secret for the browser's cookie."""
    unchanged = select(Account).filter_by(id=proven.id, password_hash=proven.password_hash, is_disabled=False)
    with sessions.begin() as session:
        if (account := session.scalar(unchanged)) is None:  # while its password was being checked
            raise WrongPassword
        return begin(session, web, account, address)


def begin(session: Session, web: WebProtocols, account: Account, address: str) -> str:
    secret, now = new_secret(), time.time()
    session.connection().execute(delete(Login).where(~_IS_CURRENT), _earliest(web))
    session.add(Login(account=account, digest=digest(secret), began_at=now, active_at=now))
    account.last_login_at = now
    how = {"note": "single sign-on"} if account.signs_on else {}
    audit.record(session, "login", None, actor=account.name, origin=address, failed=False, **how)
    return secret


def logged_in(sessions: Sessions, web: WebProtocols, secret: str, *, is_activity: bool) -> Current | None:
    with reading(sessions) as session:
        login = session.scalar(_CURRENT, {"digest": digest(secret), **_earliest(web)})
    if login is None:
        return None
    now, active_at = time.time(), login.active_at
    if is_activity and active_at < now - _ACTIVITY_SECONDS:
        with quick_write(sessions) as session:  # a sync behind arriving images would stall the page
            session.execute(update(Login).filter_by(digest=login.digest).values(active_at=(active_at := now)))
    ends_at = min(active_at + 60 * web.idle_minutes, login.began_at + 3600 * web.session_hours)
    return Current(login.account, ends_at - now)


def log_out(sessions: Sessions, secret: str, address: str) -> None:
    with sessions.begin() as session:
        if login := session.scalar(select(Login).filter_by(digest=digest(secret))):
            audit.record(session, "logout", actor=login.account.name, origin=address)
            session.delete(login)


def _earliest(web: WebProtocols) -> dict[str, float]:
    now = time.time()
    return {"active": now - 60 * web.idle_minutes, "began": now - 3600 * web.session_hours}
