"""Lets several processes, such as pytest's workers, use one set of servers."""

from __future__ import annotations

import fcntl
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path


@contextmanager
def locked(path: Path, mode: int) -> Iterator[None]:
    with path.open("a") as file:
        fcntl.flock(file, mode)
        yield


@contextmanager
def shared(rendezvous: Path, start: Callable[[], AbstractContextManager[Path]]) -> Iterator[Path]:
    """Gives the directory of the servers that `start` runs, the same to every process that names `rendezvous`.

    The first process starts them. When it leaves, it waits for the others to leave, and then stops them. So a process
    must be in only one of these at a time: two that each wait for the other's servers would never end.
    """
    rendezvous.mkdir(exist_ok=True)
    users, running = rendezvous / "users.lock", rendezvous / "running"
    with ExitStack() as own:
        is_owner = False
        try:
            with locked(users, fcntl.LOCK_SH):
                with locked(rendezvous / "start.lock", fcntl.LOCK_EX):
                    if not running.exists():
                        running.write_text(str(own.enter_context(start())))
                        is_owner = True
                yield Path(running.read_text())
        finally:
            if is_owner:
                with locked(users, fcntl.LOCK_EX):
                    running.unlink()
