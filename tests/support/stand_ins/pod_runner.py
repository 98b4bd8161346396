"""A stand-in for a scheduler and a kubelet: runs each Pod's containers as local processes.

Nothing is isolated, and mounts are imitated: a mount path or `terminationMessagePath` is replaced by its real location
where a container's command, args, workingDir or literal variables name it. A program that has such a path built in
will not find it. Read-only mounts, resources, probes and security contexts are not enforced.

A container's environment is PATH, a private HOME, the --env values, its own variables, and KUBECONFIG with a token of
the Pod's service account if one would be mounted.

Under --work, NAMESPACE/POD/ holds CONTAINER.log, `pid` while a container runs, and links in volumes/. A Pod stays
unscheduled while it has the label test.terrane.dev/hold, or while the file hold-NAMESPACE exists under --work.
Prints `ready` once it is watching, and ends what it started on SIGTERM.
"""

from __future__ import annotations

import argparse
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import traceback
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

from tests.support.kubernetes import Api, ApiError, Json
from tests.support.stand_ins.pod_setup import Launch, Node, Sandbox, Waiting

HOLD = "test.terrane.dev/hold"
RETRY_SECONDS = 0.2
MESSAGE_BYTES = 4096
FALLBACK_BYTES, FALLBACK_LINES = 2048, 80


def now() -> str:
    return datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


def end_session(leader: int) -> None:
    """Kills a container's process group, and the groups that it started, as the end of a real container does."""
    with suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(ProcessLookupError, PermissionError):
            if os.getsid(pid) == leader:
                os.kill(pid, signal.SIGKILL)


class Deleted(Exception):
    """The Pod was deleted while it waited."""


class Pod:
    """One Pod, from Pending until it has gone."""

    def __init__(self, node: Node, pod: Json) -> None:
        self.node, self.pod = node, pod
        self.namespace, self.name, self.uid = (pod["metadata"][key] for key in ("namespace", "name", "uid"))
        self.path = f"/api/v1/namespaces/{self.namespace}/pods/{self.name}"
        self.directory = node.work / self.namespace / self.name
        self.inits: list[Json] = pod["spec"].get("initContainers", [])
        self.mains: list[Json] = pod["spec"]["containers"]
        self.phase = "Pending"
        self.statuses = {
            container["name"]: {
                "name": container["name"],
                "image": container["image"],
                "imageID": "",
                "ready": False,
                "restartCount": 0,
                "state": {"waiting": {"reason": "PodInitializing" if self.inits else "ContainerCreating"}},
            }
            for container in self.inits + self.mains
        }
        self.stopping = threading.Event()
        self.reporting = threading.Lock()
        # A pid is in `running` only while its process is unreaped, so a signal never reaches another process.
        self.running: set[int] = set()
        self.signalling = threading.Lock()

    def stop(self, grace_seconds: float) -> None:
        first = not self.stopping.is_set()
        self.stopping.set()
        if grace_seconds == 0:
            self.kill()
        elif first:
            with self.signalling:
                for pid in self.running:
                    os.kill(pid, signal.SIGTERM)
            timer = threading.Timer(grace_seconds, self.kill)
            timer.daemon = True
            timer.start()

    def kill(self) -> None:
        with self.signalling:
            for pid in self.running:
                end_session(pid)

    def pause(self) -> None:
        if self.stopping.wait(RETRY_SECONDS):
            raise Deleted

    def report(self) -> None:
        with self.reporting:
            status = {
                "phase": self.phase,
                "initContainerStatuses": [self.statuses[container["name"]] for container in self.inits],
                "containerStatuses": [self.statuses[container["name"]] for container in self.mains],
            }
            self.change("PATCH", "/status", {"metadata": {"uid": self.uid}, "status": status})

    def change(self, method: str, subresource: str, body: Json) -> None:
        try:
            self.node.api.call(method, self.path + subresource, body)
        except ApiError as error:
            # The Pod has gone, is going, or is another of the same name.
            if error.code not in (404, 409) and "metadata.uid" not in str(error):
                raise

    def wait_as(self, container: Json, waiting: Waiting) -> None:
        state = {"waiting": {"reason": waiting.reason, "message": str(waiting)}}
        if self.statuses[container["name"]]["state"] != state:
            self.statuses[container["name"]]["state"] = state
            self.report()
        self.pause()

    def live(self) -> None:
        try:
            self.phase = "Succeeded" if self.run() else "Failed"
        except Deleted:
            self.phase = "Failed"
        except Exception:
            traceback.print_exc()
            self.phase = "Failed"
        self.report()
        self.stopping.wait()
        self.change("DELETE", "", {"gracePeriodSeconds": 0, "preconditions": {"uid": self.uid}})

    def run(self) -> bool:
        while HOLD in self.pod["metadata"].get("labels", {}) or (self.node.work / f"hold-{self.namespace}").exists():
            self.pause()
        target = {"kind": "Node", "name": "local"}
        self.change("POST", "/binding", {"metadata": {"name": self.name, "uid": self.uid}, "target": target})
        shutil.rmtree(self.directory, ignore_errors=True)
        self.directory.mkdir(parents=True)
        sandbox = Sandbox(self.node, self.pod, self.directory)
        if not all(self.supervise(container, self.prepare(sandbox, container)) for container in self.inits):
            return False

        launches = [self.prepare(sandbox, container) for container in self.mains]
        self.phase = "Running"
        outcomes: list[bool] = []
        threads = [
            threading.Thread(target=lambda *pair: outcomes.append(self.supervise(*pair)), args=pair, daemon=True)
            for pair in zip(self.mains, launches, strict=True)
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        return outcomes.count(True) == len(self.mains)

    def prepare(self, sandbox: Sandbox, container: Json) -> Launch:
        while True:
            try:
                return sandbox.launch(container)
            except Waiting as waiting:
                self.wait_as(container, waiting)

    def supervise(self, container: Json, launch: Launch) -> bool:
        """Runs a container for as long as the restart policy asks, and says whether it ended well."""
        status, policy = self.statuses[container["name"]], self.pod["spec"]["restartPolicy"]
        while True:
            ended = {"terminated": self.execute(container, launch)}
            succeeded: bool = ended["terminated"]["exitCode"] == 0
            done = policy == "Never" or (succeeded and (policy == "OnFailure" or container in self.inits))
            status.update(state=ended, ready=False)
            if done or self.stopping.is_set():
                return succeeded
            status.update(state={"waiting": {"reason": "CrashLoopBackOff"}}, lastState=ended)
            self.report()
            if self.stopping.wait(min(RETRY_SECONDS * 2 ** min(status["restartCount"], 6), 10)):
                status.update(state=ended)
                return succeeded
            status["restartCount"] += 1

    def execute(self, container: Json, launch: Launch) -> Json:
        log, pid_file, started = self.directory / f"{container['name']}.log", self.directory / "pid", now()
        launch.termination_log.write_bytes(b"")
        try:
            with self.signalling, log.open("ab") as output:
                if self.stopping.is_set():
                    return {"exitCode": 137, "reason": "ContainerStatusUnknown", "finishedAt": started}
                offset = output.tell()
                process = subprocess.Popen(
                    launch.argv,
                    env=launch.env,
                    cwd=launch.cwd,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
                self.running.add(process.pid)
        except (OSError, ValueError) as error:
            return {"exitCode": 128, "reason": "StartError", "message": str(error), "finishedAt": started}

        try:
            staged = self.directory / f".pid-{process.pid}"
            staged.write_text(str(process.pid))
            staged.replace(pid_file)
            self.statuses[container["name"]].update(state={"running": {"startedAt": started}}, ready=True)
            self.report()
            os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        finally:
            with self.signalling:
                pid_file.unlink(missing_ok=True)
                end_session(process.pid)
                self.running.remove(process.pid)
                code = process.wait()

        message = launch.termination_log.read_bytes()[-MESSAGE_BYTES:]
        if code and not message and container.get("terminationMessagePolicy") == "FallbackToLogsOnError":
            lines = log.read_bytes()[offset:].splitlines(keepends=True)
            message = b"".join(lines[-FALLBACK_LINES:])[-FALLBACK_BYTES:]
        return {
            "exitCode": code if code >= 0 else 128 - code,
            "reason": "Error" if code else "Completed",
            "message": message.decode(errors="replace"),
            "startedAt": started,
            "finishedAt": now(),
        }


class Runner:
    def __init__(self, node: Node) -> None:
        self.node = node
        self.pods: dict[str, Pod] = {}
        self.lock = threading.Lock()

    def see(self, pod: Json, gone: bool = False) -> None:
        meta = pod["metadata"]
        with self.lock:
            if known := self.pods.get(meta["uid"]):
                known.pod = pod
                if gone:
                    self.pods.pop(meta["uid"]).stop(0)
                elif "deletionTimestamp" in meta:
                    known.stop(meta.get("deletionGracePeriodSeconds", 0))
            elif not gone and "deletionTimestamp" not in meta and pod["status"]["phase"] == "Pending":
                self.pods[meta["uid"]] = Pod(self.node, pod)
                threading.Thread(target=self.pods[meta["uid"]].live, daemon=True).start()

    def watch(self, namespace: str | None, listed: threading.Event) -> None:
        path = f"/api/v1/namespaces/{namespace}/pods" if namespace else "/api/v1/pods"
        while True:
            try:
                pods = self.node.api.call("GET", path)
                present = {pod["metadata"]["uid"] for pod in pods["items"]}
                for known in list(self.pods.values()):
                    if known.uid not in present and namespace in (None, known.namespace):
                        self.see(known.pod, gone=True)
                for pod in pods["items"]:
                    self.see(pod)
                listed.set()
                for event in self.node.api.watch(path, pods["metadata"]["resourceVersion"]):
                    if event["type"] == "ERROR":
                        break
                    self.see(event["object"], gone=event["type"] == "DELETED")
            except ApiError as error:
                print(f"pod_runner: watching {path}: {error}", file=sys.stderr)
                time.sleep(1)


def pair(text: str) -> tuple[str, str]:
    name, value = text.split("=", 1)
    return name, value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kubeconfig", required=True, type=Path, metavar="FILE", help="as cluster.sh writes it")
    parser.add_argument("--work", required=True, type=Path, metavar="DIR")
    parser.add_argument("--namespace", action="append", default=[], metavar="NS", help="default: all")
    for flag, metavar, meaning in (
        ("--image", "NAME=DIR_OR_BINARY", "what goes first on PATH; a binary is the entrypoint too"),
        ("--env", "NAME=VALUE", "a variable for every container"),
        ("--host-path", "CLAIM=DIR", "the directory of a PersistentVolumeClaim"),
    ):
        parser.add_argument(flag, action="append", default=[], type=pair, metavar=metavar, help=meaning)
    args = parser.parse_args()
    images = {name: Path(path).absolute() for name, path in args.image}
    claims = {name: Path(path).absolute() for name, path in args.host_path}
    if missing := [str(path) for path in (*images.values(), *claims.values()) if not path.exists()]:
        parser.error(f"not found: {', '.join(missing)}")
    args.work.mkdir(parents=True, exist_ok=True)
    runner = Runner(Node(Api(args.kubeconfig), args.work.resolve(), images, dict(args.env), claims))

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        for namespace in args.namespace or [None]:
            listed = threading.Event()
            threading.Thread(target=runner.watch, args=(namespace, listed), daemon=True).start()
            if not listed.wait(60):
                sys.exit("pod_runner: could not list Pods")
        print("ready", flush=True)
        while True:
            # Python handles a signal that another thread received only once this one wakes.
            time.sleep(RETRY_SECONDS)
    finally:
        # Never released, so that no Pod starts after this.
        runner.lock.acquire()
        for pod in runner.pods.values():
            pod.stop(0)


if __name__ == "__main__":
    main()
