"""A program on a pseudo-terminal."""

from __future__ import annotations

import os
import pty
import select
import subprocess
import termios
from collections.abc import Mapping, Sequence
from pathlib import Path


class Terminal:
    def __init__(self, command: Sequence[str], directory: Path, variables: Mapping[str, str] | None = None) -> None:
        self.ours, self.theirs = pty.openpty()
        self.settings = termios.tcgetattr(self.theirs)
        environment = {**os.environ, "TERM": "xterm", **(variables or {})}
        self.process = subprocess.Popen(
            command, cwd=directory, env=environment, stdin=self.theirs, stdout=self.theirs, stderr=self.theirs
        )
        self.unread = b""

    def expect(self, text: str) -> None:
        while text.encode() not in self.unread:
            assert select.select([self.ours], [], [], 60)[0], f"no {text!r} in {self.unread!r}"
            self.unread += os.read(self.ours, 4096)
        self.unread = self.unread.partition(text.encode())[2]

    def type(self, keys: str, prompt: str = "> ") -> None:
        self.expect(prompt)
        os.write(self.ours, keys.encode())

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self.ours)
        os.close(self.theirs)
