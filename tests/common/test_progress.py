import io
import threading

import pytest
from rich.console import Console

from unite_sdk.common import progress
from unite_sdk.common.progress import Steps, track


class Screen(io.StringIO):
    def wait_for(self, text):
        """Stands for work that says nothing until it is over."""
        for _ in range(6000):
            if text in self.getvalue():
                return
            threading.Event().wait(0.01)
        pytest.fail(f"{text!r} is not in {self.getvalue()[-500:]!r}")


def screen_of(monkeypatch, is_terminal):
    screen = Screen()
    console = Console(file=screen, force_terminal=is_terminal, highlight=False, width=100, _environ={})
    monkeypatch.setattr(progress, "_console", console)
    monkeypatch.setattr(progress, "_LINE_SECONDS", 0.02)
    return screen


@pytest.mark.parametrize("is_terminal", [False, True])
def test_silent_work_is_spoken_for(monkeypatch, is_terminal):
    screen, threads = screen_of(monkeypatch, is_terminal), set(threading.enumerate())
    with Steps("Starting", {"read": "reading", "export": "exporting"}) as steps:
        screen.wait_for("Starting: still working")
        steps.begin("export")
        screen.wait_for("Step 2 of 2, exporting: still working")
    assert "Step 2 of 2: exporting\n" in screen.getvalue()
    assert set(threading.enumerate()) <= threads


def test_a_log_hears_of_a_slow_item_and_of_the_time_left(monkeypatch):
    screen = screen_of(monkeypatch, is_terminal=False)
    with Steps("Starting", {"train": "training"}) as steps:
        steps.begin("train")
        for done in track(range(1, 3), "distill", 3, done=1):
            screen.wait_for(f"Step 1 of 1, distill: {done}/3")
    lines = screen.getvalue().splitlines()
    assert {line.split()[-1] for line in lines if "1/3" in line} == {"far"}
    assert {line.split()[-1] for line in lines if "2/3" in line} == {"left"}


def test_a_terminals_bar_ticks_through_a_slow_item(monkeypatch):
    screen = screen_of(monkeypatch, is_terminal=True)
    with Steps("Starting", {"train": "training"}) as steps:
        steps.begin("train")
        for _ in track([0], "distill", 1):
            screen.wait_for("Step 1 of 1, distill: 0/1, ")
            screen.seek(0)
            screen.truncate()
            screen.wait_for("Step 1 of 1, distill: 0/1, ")
            assert "\n" not in screen.getvalue()  # drawn again in its place


def test_a_failed_job_leaves_nothing_behind(monkeypatch):
    screen = screen_of(monkeypatch, is_terminal=False)
    with pytest.raises(ZeroDivisionError), Steps("Starting", {"train": "training"}) as steps:
        steps.begin("train")
        for number in track([0], "distill", 1):
            print(1 / number)
    with Steps("Exporting"):
        screen.wait_for("\nExporting: still working")
        for _ in track([0], "Checking", 1):
            screen.wait_for("\nChecking: 0/1")
