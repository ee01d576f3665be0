"""Loop tracking and progress output."""

import io
import sys

import matchmark as mm
from matchmark._util import progress
from matchmark._util.activity import thread_state
from matchmark._util.progress import BatchProgress, TaskProgress, show_progress
from support import wait_until


def get_loop_state(_=None):
    loop = thread_state.activity.loop
    return loop and (loop.done, loop.total)


def test_only_outermost_multi_iteration_loop_is_tracked(monkeypatch):
    monkeypatch.setattr("matchmark._util.threads._thread_limit", 1)
    assert mm.parallel(get_loop_state, "abc") == [(0, 3), (1, 3), (2, 3)]
    assert [mm.parallel(get_loop_state, "abc") for _ in mm.progress("xy")] == [
        [(0, 2)] * 3,
        [(1, 2)] * 3,
    ]
    assert [mm.parallel(get_loop_state, "ab") for _ in mm.progress("x")] == [[(0, 2), (1, 2)]]
    for _ in mm.progress(range(9)):
        break
    assert get_loop_state() is None


def test_remaining_time_uses_mean_rate_and_longest_loop():
    batch = BatchProgress("Models", 5)
    assert batch.format_lines(30) == ["Models: 0 of 5 done, 30 s so far"]
    batch.finish_task(0)
    batch.task_labels = ["baseline", "ease"]
    batch.update_task(1, TaskProgress("fitting"))
    assert batch.format_lines(30) == [
        "Models: 1 of 5 done, 30 s so far, about 2 min left",
        "ease: fitting",
    ]
    batch.update_task(1, TaskProgress("ranking", 0.25, 7200))
    assert batch.format_lines(30) == [
        "Models: 1 of 5 done, 30 s so far, about 2.0 h left",
        "ease: ranking 25%, about 2.0 h left",
    ]


def test_progress_is_logged_only_after_delay(capsys, monkeypatch):
    with show_progress("Quick", 3) as batch:
        batch.finish_task(0)
    assert capsys.readouterr().err == ""

    monkeypatch.setattr(progress, "_LOG_DELAY_SECONDS", 0.01)
    monkeypatch.setattr(sys, "stderr", log := io.StringIO())
    with show_progress("Slow", 3):
        wait_until(lambda: "matchmark: Slow: 0 of 3 done" in log.getvalue())


def test_terminal_shows_task_labels_without_markup(monkeypatch):
    terminal = type("Terminal", (io.StringIO,), {"isatty": lambda _: True})()
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    with show_progress("Models", 2) as batch:
        batch.task_labels = ["[bold]model"]
        batch.update_task(0, TaskProgress("ranking", 0.5, 4))
        wait_until(lambda: "[bold]model: ranking 50%, about 4 s left" in terminal.getvalue())
