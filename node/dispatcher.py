"""Starts work when a sender pauses, and publishes it when the study has settled."""

import time
from collections.abc import Callable

from sqlalchemy import select
from sqlalchemy.orm import joinedload

from node.config import Config
from node.database import Sessions
from node.outbox import queue_deliveries
from node.spool import Spool
from node.states import change_state
from node.tables import PublishedResult, Series
from node.workflow import Computed, Workflow

_PAUSE_SECONDS = 0.5  # of silence on a series, after which work on it starts
_BUSY_TICK_SECONDS, _IDLE_TICK_SECONDS = 0.1, 0.5
_AUDIT_SECONDS = 30


class Dispatcher:
    def __init__(
        self,
        config: Config,
        spool: Spool,
        sessions: Sessions,
        workflow: Workflow,
        *,
        studies_arriving: Callable[[], set[str]],
        on_publish: Callable[[], None],
    ) -> None:
        self._config, self._spool, self._sessions, self._workflow = config, spool, sessions, workflow
        self._studies_arriving, self._on_publish = studies_arriving, on_publish
        self._started_at = self._audited_at = time.time()

    def tick(self) -> float:
        published = []
        with self._sessions.begin() as session:
            now, arriving = time.time(), self._studies_arriving()
            query = select(Series).where(Series.state.in_(["receiving", "settling"])).options(joinedload(Series.study))
            waiting = session.scalars(query.order_by(Series.id)).all()
            for series in waiting:
                if series.state == "receiving":
                    if now - series.last_received_at >= _PAUSE_SECONDS:
                        self._workflow.enqueue(session, series)
                elif series.study.uid not in arriving and self._has_settled(series, now):
                    self._publish(series)
                    published.append((series.id, [result.folder for result in series.results]))
        if published:
            self._on_publish()
        for series_id, folders in published:
            self._spool.drop_results_except(series_id, folders)
        if now - self._audited_at > _AUDIT_SECONDS:
            self._audited_at = now
            self._fail_abandoned()
        return _BUSY_TICK_SECONDS if waiting else _IDLE_TICK_SECONDS

    def _has_settled(self, series: Series, now: float) -> bool:
        quiet_seconds = self._config.settle_seconds
        if Computed.model_validate(series.outcome).outcome.more_may_arrive:
            quiet_seconds = max(quiet_seconds, self._config.incomplete_wait_seconds)
        # Time while the node was down is not silence: the sender may be waiting to go on.
        return now - max(series.study.last_received_at, self._started_at) >= quiet_seconds

    def _publish(self, series: Series) -> None:
        computed = Computed.model_validate(series.outcome)
        outcome, earlier = computed.outcome, list(series.results)
        for result in earlier:
            for delivery in result.deliveries:
                if delivery.state == "pending":
                    delivery.state = "cancelled"
        if outcome.result and not (earlier and earlier[-1].content["result_id"] == outcome.result.result_id):
            series.results.append(
                PublishedResult(folder=computed.folder, content=outcome.result.model_dump(mode="json"))
            )
        elif outcome.result and not all(
            (self._spool.root / earlier[-1].folder / file.name).exists() for file in outcome.result.files
        ):
            earlier[-1].folder = computed.folder

        if outcome.status != "done":
            sent = any(delivery.state == "stored" for result in earlier for delivery in result.deliveries)
            warning = " An earlier result for this series was sent, and may no longer hold." * sent
            change_state(series, outcome.status, outcome.reason + warning)
            return
        peers = [peer for peer in self._config.peers if peer.accept_from and peer.ae_title in series.senders]
        if destinations := sorted({title for peer in peers for title in peer.destinations}):
            queue_deliveries(series.results[-1], destinations)
        else:
            change_state(series, "held", "The sending peer's results_to names no destination.")

    def _fail_abandoned(self) -> None:
        """A workflow that ended in an error must not leave its series waiting for ever."""
        in_flight = select(Series).where(Series.state.in_(["queued", "processing"]))
        with self._sessions.begin() as session:
            suspects = session.scalars(in_flight).all()
        for suspect in suspects:
            if not self._workflow.is_alive(suspect):
                with self._sessions.begin() as session:
                    if series := session.scalar(in_flight.filter_by(id=suspect.id, revision=suspect.revision)):
                        change_state(series, "failed", "The workflow ended in an error; the log has the details.")
