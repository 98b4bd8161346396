"""The floor of a run: the CPU time that its providers need for its calls, with only a minimal client beside them.

The calls are recorded once, through this program as a stand-in for each provider:

    python3 -m benchmarks.floor REAL_PROVIDER DIRECTORY
"""

from __future__ import annotations

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import grpc

from benchmarks.usage import timed
from tests.support import ROOT
from tests.support.stand_ins import relay

PARALLELISM = 10
HANDSHAKE = {
    "TF_PLUGIN_MAGIC_COOKIE": "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2",
    "PLUGIN_PROTOCOL_VERSIONS": "5,6",
}


class Settings(NamedTuple):
    gogc: int
    timer_slack_ns: int


PLAIN = Settings(gogc=200, timer_slack_ns=50_000)  # The slack is Linux's default.
TUNED = Settings(gogc=400, timer_slack_ns=2_000_000)  # What terrane gives small providers.


class Script(NamedTuple):
    """What one provider process was asked: methods and requests, in the order of their answers."""

    executable: Path
    calls: list[tuple[str, bytes]]


def record(command: list[str], module: Path, warm_up: list[str]) -> list[Script]:
    """The calls that `command` makes in a copy of `module`, once `warm_up` has filled the engine's caches."""
    mirror = Path(os.environ["TERRANE_TEST_MIRROR"])
    with tempfile.TemporaryDirectory() as scratch:
        copy, stand_ins, calls, config = (Path(scratch, name) for name in ("module", "mirror", "calls", "tofurc"))
        shutil.copytree(module, copy, ignore=shutil.ignore_patterns(".terraform*"))
        for real in mirror.glob("*/*/*/*/*/terraform-provider-*"):
            (stand_in := stand_ins / real.relative_to(mirror)).parent.mkdir(parents=True)
            recorder = ["env", f"PYTHONPATH={ROOT}", sys.executable, "-m", "benchmarks.floor", str(real), str(calls)]
            stand_in.write_text(f"#!/bin/sh\nexec {shlex.join(recorder)}\n")
            stand_in.chmod(0o700)
        config.write_text(f"provider_installation {{\n filesystem_mirror {{ path = {json.dumps(str(stand_ins))} }}\n}}")
        environment = os.environ | {"TF_CLI_CONFIG_FILE": str(config)}
        for words in (warm_up, command):
            shutil.rmtree(calls, ignore_errors=True)
            calls.mkdir()
            subprocess.run(words, cwd=copy, env=environment, stdout=subprocess.DEVNULL, check=True)
        files = [list(map(json.loads, file.read_text().splitlines())) for file in sorted(calls.iterdir())]
    return [Script(Path(real), [(method, bytes.fromhex(data)) for method, data in rest]) for real, *rest in files]


def replay(scripts: list[Script], module: Path, settings: Settings) -> float:
    """The CPU time of the providers, from their start to their end, with their logs off."""
    places = threading.BoundedSemaphore(PARALLELISM)

    def play(script: Script) -> None:
        name = script.executable.name.split("-", 2)[2].split("_")[0]
        logs = {"TF_LOG_SDK": "off", f"TF_LOG_PROVIDER_{name.upper()}": "off"}
        environment = os.environ | HANDSHAKE | logs | {"GOGC": str(settings.gogc)}
        # A process inherits the slack of the thread that starts it.
        Path(f"/proc/{threading.get_native_id()}/timerslack_ns").write_text(str(settings.timer_slack_ns))
        provider = relay.Provider([str(script.executable)], cwd=module, env=environment, stderr=subprocess.DEVNULL)
        try:
            answers, is_configured = [], False
            for method, request in script.calls:
                places.acquire()
                answers.append(provider.channel.unary_unary(method).future(request))
                answers[-1].add_done_callback(lambda _: places.release())
                if not is_configured:
                    answers[-1].result()
                    is_configured = "/Configure" in method
            for answer in answers:
                answer.result()
        finally:
            # A provider usually exits before it has answered this.
            with suppress(grpc.RpcError):
                provider.channel.unary_unary("/plugin.GRPCController/Shutdown")(b"")
            provider.process.wait()
            provider.channel.close()

    with ThreadPoolExecutor(len(scripts)) as threads:
        return timed(lambda: list(threads.map(play, scripts))).cpu


def main() -> None:
    real, directory = sys.argv[1:]
    with Path(directory, str(os.getpid())).open("wb", buffering=0) as file:

        def note(method: str, request: bytes, answer: bytes, _context: Any) -> bytes:
            file.write(f"{json.dumps([method, request.hex()])}\n".encode())
            return answer

        file.write(f"{json.dumps(real)}\n".encode())
        relay.serve(relay.Provider([real]), note)


if __name__ == "__main__":
    main()
