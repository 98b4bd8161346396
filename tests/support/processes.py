"""Starts a server in the background."""

from __future__ import annotations

import os
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path
from typing import Any


def start(stack: ExitStack, command: list[str], log: Path, **options: Any) -> subprocess.Popen[Any]:
    """Starts a process whose group is killed when `stack` closes."""

    def end() -> None:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    with log.open("ab") as output:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True, **options
        )
    stack.callback(end)
    return process
