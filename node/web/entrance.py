"""The way in to the dashboard and the API."""

from node.config import Config
from node.database import Sessions
from node.intake import Intake


class Dashboard:
    def __init__(self, config: Config, sessions: Sessions, intake: Intake) -> None:
        self._config, self._sessions, self._intake = config, sessions, intake
