"""What a kubelet prepares for a container, for `pod_runner.py`: volumes, variables, a token and the command."""

from __future__ import annotations

import base64
import json
import os
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tests.support.kubernetes import Api, ApiError, Json

TOKEN_MOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
CONFIG_ERROR, MOUNTING = "CreateContainerConfigError", "ContainerCreating"


class Waiting(Exception):
    """A container cannot start yet. `reason` is the kubelet's."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True)
class Node:
    api: Api
    work: Path
    images: dict[str, Path]
    env: dict[str, str]
    claims: dict[str, Path]


@dataclass(frozen=True)
class Launch:
    argv: list[str]
    env: dict[str, str]
    cwd: Path
    termination_log: Path


def expand(text: str, variables: dict[str, str]) -> str:
    """Replaces `$(NAME)` if NAME is defined, and `$$` by `$`."""
    return re.sub(r"\$\$|\$\(([^)]*)\)", lambda m: "$" if m[1] is None else variables.get(m[1], m[0]), text)


def relocator(mounts: dict[str, Path]) -> Callable[[str], str]:
    """Replaces each mount path that starts a path in a text."""
    paths = "|".join(map(re.escape, sorted(mounts, key=len, reverse=True)))
    pattern = re.compile(rf"(?:(?<![\w./~}})-])|(?<=file://))(?:{paths})(?![\w.-])")
    return lambda text: pattern.sub(lambda match: str(mounts[match[0]]), text)


class Sandbox:
    """The files of one Pod."""

    def __init__(self, node: Node, pod: Json, directory: Path) -> None:
        self.node, self.meta, self.spec, self.directory = node, pod["metadata"], pod["spec"], directory
        self.namespace = f"/api/v1/namespaces/{self.meta['namespace']}"
        self.kubeconfig = directory / "kubeconfig"
        self.volumes: dict[str, Path] = {}
        for name in ("home", "root", "volumes", "bin"):
            (directory / name).mkdir()

    def launch(self, container: Json) -> Launch:
        mounts = self.mounts(container)
        image = self.node.images.get(container["image"])
        if image is None:
            raise Waiting("ErrImagePull", f'no --image is named "{container["image"]}"')
        termination_log = self.directory / f"{container['name']}.termination-log"
        relocate = relocator({**mounts, container["terminationMessagePath"]: termination_log})
        own = self.variables(container, relocate)

        command, args = (
            [expand(relocate(word), own) for word in container.get(key, [])] for key in ("command", "args")
        )
        programs = image
        if image.is_file():
            programs = self.directory / "bin"
            if not (programs / image.name).exists():
                (programs / image.name).symlink_to(image)
            if not command or Path(command[0]).name == image.name:
                command[:1] = [str(image)]
        if not command + args:
            raise Waiting("CreateContainerError", "no command specified")

        env = {"PATH": os.environ["PATH"], "HOME": str(self.directory / "home"), **self.node.env}
        # The API server's admission adds this mount unless the Pod or its account declines a token.
        if any(mount["mountPath"] == TOKEN_MOUNT for mount in container.get("volumeMounts", [])):
            env["KUBECONFIG"] = str(self.sign_in())
        env |= own
        env["PATH"] = f"{programs}{os.pathsep}{env['PATH']}"
        cwd = Path(relocate(container.get("workingDir", "")) or self.directory / "root")
        if cwd.is_relative_to(self.node.work):
            cwd.mkdir(parents=True, exist_ok=True)
        return Launch(command + args, env, cwd, termination_log)

    def sign_in(self) -> Path:
        if not self.kubeconfig.exists():
            pod = {"apiVersion": "v1", "kind": "Pod", "name": self.meta["name"], "uid": self.meta["uid"]}
            path = f"{self.namespace}/serviceaccounts/{self.spec['serviceAccountName']}/token"
            try:
                token = self.node.api.call("POST", path, {"spec": {"boundObjectRef": pod}})["status"]["token"]
            except ApiError as error:
                raise Waiting(MOUNTING, f"no token: {error}") from error
            context = {"cluster": "pod", "user": "pod", "namespace": self.meta["namespace"]}
            config = {
                "apiVersion": "v1",
                "kind": "Config",
                "current-context": "pod",
                "contexts": [{"name": "pod", "context": context}],
                "clusters": [{"name": "pod", "cluster": self.node.api.cluster}],
                "users": [{"name": "pod", "user": {"token": token}}],
            }
            self.kubeconfig.write_text(json.dumps(config))
        return self.kubeconfig

    def read(self, kind: str, reference: Json, reason: str) -> dict[str, bytes]:
        """The data of a `secret` or `configmap`."""
        name = reference.get("name") or reference["secretName"]
        try:
            found = self.node.api.call("GET", f"{self.namespace}/{kind}s/{name}")
        except ApiError as error:
            if error.code != 404:
                raise
            if reference.get("optional"):
                return {}
            raise Waiting(reason, f'{kind} "{name}" not found') from error
        text = found.get("data", {}) if kind == "configmap" else {}
        binary = found.get("binaryData" if kind == "configmap" else "data", {})
        return {k: v.encode() for k, v in text.items()} | {k: base64.b64decode(v) for k, v in binary.items()}

    def variables(self, container: Json, relocate: Callable[[str], str]) -> dict[str, str]:
        env: dict[str, str] = {}
        for source in container.get("envFrom", []):
            kind, field = ("secret", "secretRef") if "secretRef" in source else ("configmap", "configMapRef")
            for key, data in self.read(kind, source[field], CONFIG_ERROR).items():
                env[source.get("prefix", "") + key] = os.fsdecode(data)
        for variable in container.get("env", []):
            if "valueFrom" not in variable:
                env[variable["name"]] = expand(relocate(variable.get("value", "")), env)
            elif (value := self.referenced(variable["valueFrom"])) is not None:
                env[variable["name"]] = value
        return env

    def referenced(self, source: Json) -> str | None:
        ((field, reference),) = source.items()
        if field == "fieldRef":
            return self.field(reference["fieldPath"])
        if field not in ("secretKeyRef", "configMapKeyRef"):
            raise Waiting(CONFIG_ERROR, f"the pod runner does not support {field}")
        kind = field.removesuffix("KeyRef").lower()
        data = self.read(kind, reference, CONFIG_ERROR).get(reference["key"])
        if data is None and not reference.get("optional"):
            raise Waiting(CONFIG_ERROR, f'couldn\'t find key {reference["key"]} in {kind} "{reference["name"]}"')
        return None if data is None else os.fsdecode(data)

    def field(self, path: str) -> str:
        if keyed := re.fullmatch(r"metadata\.(labels|annotations)\['(.*)'\]", path):
            return str(self.meta.get(keyed[1], {}).get(keyed[2], ""))
        part, name = path.split(".")
        if part == "status":  # Only addresses may be asked of it.
            return "127.0.0.1"
        return str(self.meta[name] if part == "metadata" else {**self.spec, "nodeName": "local"}[name])

    def mounts(self, container: Json) -> dict[str, Path]:
        volumes = {volume["name"]: volume for volume in self.spec.get("volumes", [])}
        mounts: dict[str, Path] = {}
        for mount in sorted(container.get("volumeMounts", []), key=lambda mount: len(mount["mountPath"])):
            name, path = mount["name"], mount["mountPath"].rstrip("/")
            if path == TOKEN_MOUNT:
                continue
            if name not in self.volumes:
                self.volumes[name] = self.volume(volumes[name])
                (self.directory / "volumes" / name).symlink_to(self.volumes[name])
            real = self.volumes[name] / mount.get("subPath", "")
            if not real.exists():
                real.mkdir(parents=True)
            # A mount inside another is also reached by walking down from the outer one.
            if outer := max((other for other in mounts if path.startswith(other + "/")), key=len, default=None):
                link = mounts[outer] / path[len(outer) + 1 :]
                if not link.exists():
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to(real)
            mounts[path] = real
        return mounts

    def volume(self, volume: Json) -> Path:
        if claim := volume.get("persistentVolumeClaim"):
            if claim["claimName"] not in self.node.claims:
                raise Waiting(MOUNTING, f'no --host-path is named "{claim["claimName"]}"')
            return self.node.claims[claim["claimName"]]
        files: dict[str, tuple[bytes, int]] = {}
        if "emptyDir" not in volume:
            whole = volume.get("projected") or volume.get("secret") or volume.get("configMap") or {}
            for source in whole.get("sources", [volume]):
                files |= self.files(source, whole.get("defaultMode", 0o644))

        # The name is short because programs put Unix sockets in volumes, and a socket's path has 107 bytes at most.
        root = Path(tempfile.mkdtemp(prefix="_", dir=self.node.work))
        # As under a kubelet, what a program sees at the top are links into `..data`.
        for path, (content, mode) in files.items():
            file = root / "..data" / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
            file.chmod(mode)
        for top in {Path(path).parts[0] for path in files}:
            (root / top).symlink_to(f"..data/{top}")
        return root

    def files(self, source: Json, mode: int) -> dict[str, tuple[bytes, int]]:
        field = next((field for field in ("secret", "configMap") if field in source), None)
        if field is None:
            raise Waiting(MOUNTING, f"the pod runner does not support this volume: {json.dumps(source)}")
        reference = source[field]
        data = self.read(field.lower(), reference, MOUNTING)
        if field == "configMap":
            # Terraform's in-cluster settings are at fixed paths, which do not exist here.
            setting = f"config_path = {json.dumps(str(self.kubeconfig))}".encode()
            data = {key: re.sub(rb"in_cluster_config\s*=\s*true", lambda _: setting, data[key]) for key in data}
        items = reference.get("items") or [{"key": key, "path": key} for key in data]
        if not reference.get("optional") and (absent := [item["key"] for item in items if item["key"] not in data]):
            raise Waiting(MOUNTING, f"the {field} has no key {absent[0]}")
        return {item["path"]: (data[item["key"]], item.get("mode", mode)) for item in items if item["key"] in data}
