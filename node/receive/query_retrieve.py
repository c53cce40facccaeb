"""Fetching a study from a PACS: an old one, or one to run again."""

from sqlalchemy import select

from dicom_io.errors import JawnodeError
from dicom_io.network.query_retrieve import pull
from node import audit
from node.config.settings import Config, Peer
from node.hosts.status import is_serving, serving_hosts
from node.index.database import open_index
from node.index.tables import Study
from node.lifecycle import decisions
from node.peers.directory import destination_of


def pull_study(config: Config, key: str, source: str | None, *, account: str) -> tuple[int, int]:
    """The study's number in the index, and how many of its instances the node now has."""
    peer = _source(config, source)
    if not (is_serving(config) or serving_hosts(config)):
        raise JawnodeError("The node is not running, and the PACS would send the study to it. Start `jawnode serve`.")
    sessions = open_index(config)
    pulled, asked = None, {"destination": peer.ae_title, "query": key.strip()}
    queries: list[dict[str, str]] = []

    def note_query(keyword: str, syntax: str) -> None:
        queries.append({"matching_key": keyword, "transfer_syntax": syntax})

    try:
        pulled = pull(config.dicom.ae_title, destination_of(config, peer), key, note_query)
    finally:
        with sessions.begin() as session:
            for query in queries or [{}]:  # a try that never got as far is recorded too
                details = asked | query
                audit.record(session, "queried", None, actor=account, origin=account, failed=not pulled, **details)
    with sessions.begin() as session:
        study = session.scalar(select(Study).filter_by(uid=pulled.study_uid))
        for series in study.series if study else ():
            details = {"source": peer.ae_title, "note": pulled.trouble}
            audit.record(
                session, "pulled", series, actor=account, origin=account, failed=bool(pulled.trouble), **details
            )
            if series.instances and not pulled.trouble:
                decisions.pulled(series)
        count = sum(len(series.instances) for series in study.series) if study else 0
    if pulled.trouble or study is None:
        cause = pulled.trouble or f"it reports success, but nothing came; is its {config.dicom.ae_title} this node?"
        raise JawnodeError(f"{peer.ae_title} did not send the whole study: {cause}. The node's log may say more.")
    return study.id, count


def _source(config: Config, title: str | None) -> Peer:
    peers = {peer.ae_title: peer for peer in config.peers if peer.accept_from and peer.port}
    if not peers:
        raise JawnodeError("Pulling needs a peer with a port and accept_from = true.")
    if title is None and len(peers) == 1:
        return next(iter(peers.values()))
    if title is None or title not in peers:
        raise JawnodeError(f"Name the peer to pull from with --from: {', '.join(peers)}.")
    return peers[title]
