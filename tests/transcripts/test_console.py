"""The console at a terminal: editing, history, pasted lines, and the terminal's settings afterwards."""

from __future__ import annotations

import signal
import termios
from contextlib import closing

import pytest

from tests.support.terminal import Terminal

UP, HOME = "\x1b[A", "\x01"


@pytest.fixture
def terminal(terrane, tmp_path):
    with closing(Terminal([terrane, "console"], tmp_path)) as terminal:
        yield terminal


def test_a_line_can_be_recalled_and_edited(terminal):
    terminal.type("6 * 7\r")
    terminal.expect("\n42\r\n")
    terminal.type(f"{UP}{HOME}1\r")
    terminal.expect("\n112\r\n")
    terminal.type("\x04")

    assert terminal.process.wait(60) == 0


def test_pasted_lines_arrive_and_a_mistake_does_not_end_the_console(terminal):
    terminal.type("nothing\rsum([100,\r23])\r")
    terminal.expect("Invalid reference")
    terminal.expect("\n123\r\n")
    terminal.type("[1,\r")
    terminal.type("\x03", prompt=". ")
    terminal.type("exit\r")

    assert terminal.process.wait(60) == 0


def test_a_signal_leaves_the_terminal_as_it_was(terminal):
    terminal.expect("> ")
    assert termios.tcgetattr(terminal.theirs) != terminal.settings

    terminal.process.send_signal(signal.SIGTERM)

    assert terminal.process.wait(60) == 1
    assert termios.tcgetattr(terminal.theirs) == terminal.settings
