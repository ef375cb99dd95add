import logging
import sys

import pytest
import tqdm.std

from dayzero.cli.messages import configure_logging
from dayzero.runtime import progress


@pytest.fixture
def advance_clock(monkeypatch):
    """A function that advances tqdm's clock, refreshing the display each second."""
    now = [0.0]
    monkeypatch.setattr(tqdm.std, "time", lambda: now[0])
    monkeypatch.setattr(progress, "_active_stages", [])

    def advance(seconds):
        for _ in range(seconds):
            now[0] += 1
            progress._refresh_display()

    return advance


def test_an_hour_makes_seven_lines_in_a_log_however_many_stages_it_has(advance_clock, capsys):
    with progress.track_progress("Evaluating"):
        for _ in progress.iterate_with_progress("Indexing", "titles", range(1200)):
            for _ in progress.iterate_with_progress("Searching", "prompts", range(3)):
                advance_clock(1)
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == 7
    assert lines[-1] == "Indexing: 40% (485 of 1200 titles) in 24:18, 35:49 to go"


def test_a_quick_job_writes_nothing_and_each_job_starts_afresh(advance_clock, capsys):
    for label, seconds in (("Long", 7), ("Quick", 1), ("Next", 3)):
        with progress.track_progress(label):
            advance_clock(seconds)
    assert capsys.readouterr().err == "Long: 00:02\nLong: 00:06\nNext: 00:02\n"


def test_no_line_follows_a_job_that_left_a_generator_unfinished(advance_clock, capsys):
    with progress.track_progress("Mining"):
        next(steps := progress.iterate_with_progress("Reading", "files", range(3)))
    advance_clock(10)
    assert (list(steps), capsys.readouterr().err) == ([1, 2], "")


def test_a_note_in_a_log_is_one_plain_line(advance_clock, capsys):
    configure_logging()
    with progress.track_progress("Reading", "files", 3):
        advance_clock(1)
        logging.getLogger("dayzero").info("A note.")
    assert capsys.readouterr().err == "A note.\n"


def test_a_terminal_shows_the_time_pass_within_one_step(advance_clock, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with progress.track_progress("Fitting"):
        advance_clock(3)
    output = capsys.readouterr().err
    assert "\rFitting: 00:02\rFitting: 00:03\r" in output
    assert "\n" not in output
