"""The speed table outlives a row that fails."""

import time

from benchmarks.speed import processes
from benchmarks.speed.table import Figure, Line, attempt, formatted


def test_a_side_that_fails_or_overruns_says_so_and_the_next_is_measured(monkeypatch):
    child = processes.Child()
    failed = attempt(child.call, int, "x|y")
    with monkeypatch.context() as patch:
        patch.setattr(processes, "MOST_GB", 0)
        stopped = attempt(child.call, time.sleep, 60)
    measured = attempt(child.call, Figure, 2.0, 0.5)
    child.close()
    assert "| failed: ValueError" in formatted("Row", Line(failed, measured))
    assert formatted("Row", Line(measured, stopped)) == "| Row | 2.00 s | 0.50 | stopped at 0 GB |" + "  |" * 7
    assert "| 8.00 s |  | 4.0 |" in formatted("Row", Line(measured, Figure(8.0)))
