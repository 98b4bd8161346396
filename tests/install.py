#!/usr/bin/env python3
"""Installs terrane in each way that the manual gives, and uses it outside the checkout.

  archive  unpacks what `make dist` has made, and runs the quickstart
  git      runs `cargo install --git` on a clone of HEAD, and then the quickstart
  sdk      builds the first example of docs/sdk.md as a crate of its own beside that clone, and previews it

The quickstart has an empty home, and under root it is run as `nobody`. Cargo keeps its work in $CARGO_TARGET_DIR.
"""

from __future__ import annotations

import argparse
import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from manual import ROOT, examples

# Whatever its endpoints, the google provider asks Google whose token it has. The stand-in refuses that as a proxy.
PREVIEW = """
import os, subprocess, sys
with subprocess.Popen([sys.executable, sys.argv[1]], stdout=subprocess.PIPE, text=True) as stand_in:
    proxy = {"HTTPS_PROXY": stand_in.stdout.readline().strip(), "NO_PROXY": "", "no_proxy": ""}
    google = {"GOOGLE_OAUTH_ACCESS_TOKEN": "fake-token", "GOOGLE_PROJECT": "demo-project"}
    status = subprocess.call(sys.argv[2:], env=os.environ | proxy | google)
    stand_in.terminate()
sys.exit(status)
"""


def expect(text: str, phrase: str) -> None:
    assert phrase in text, f"{phrase!r} is not in:\n{text}"


def quickstart(program: Path, top: Path) -> None:
    home = top / "home"
    work = shutil.copytree(
        ROOT / "examples/quickstart", home / "quickstart", ignore=lambda _, names: set(names) - {"main.tf"}
    )
    # The lab may be where another user cannot read it.
    for name in ("local", "random", "tls"):
        provider = f"registry.opentofu.org/hashicorp/{name}"
        shutil.copytree(Path(os.environ["TERRANE_TEST_MIRROR"], provider), top / "mirror" / provider)
    (home / ".tofurc").write_text(f'provider_installation {{\n  filesystem_mirror {{ path = "{top}/mirror" }}\n}}\n')
    user = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
    if user:
        top.chmod(0o755)
        for path in (home, work):
            os.chown(path, user.pw_uid, user.pw_gid)

    def terrane(*args: str) -> str:
        return subprocess.check_output(
            [program, *args],
            cwd=work,
            env={"HOME": str(home), "PATH": os.defpath},
            user=user and user.pw_uid,
            group=user and user.pw_gid,
            extra_groups=[] if user else None,
            text=True,
        )

    expect(terrane("apply", "-auto-approve"), "9 added")
    assert (work / "out/server.pem").stat().st_uid != 0
    expect(terrane("plan", "-detailed-exitcode"), "No changes")
    expect(terrane("destroy", "-auto-approve"), "9 destroyed")


def clone(top: Path) -> Path:
    subprocess.run(["git", "clone", "--quiet", ROOT, top / "terrane"], check=True)
    return top / "terrane"


def archive(top: Path, args: argparse.Namespace) -> None:
    assert args.archive, "give --archive"
    (prefix := top / "prefix").mkdir()
    subprocess.run(["tar", "-xzf", args.archive, "--strip-components=1", "-C", prefix], check=True)
    expect((prefix / "share/man/man1/terrane.1").read_text(), "terrane state mv")
    expect((prefix / "share/doc/terrane/LICENSE").read_text(), "Apache License")
    expect((prefix / "share/doc/terrane/THIRD-PARTY-NOTICES").read_text(), "tokio v")
    complete = 'source "$0"; COMP_WORDS=(terrane pl); COMP_CWORD=1; _terrane terrane pl terrane; echo "$COMPREPLY"'
    script = prefix / "share/bash-completion/completions/terrane"
    expect(subprocess.check_output(["bash", "-c", complete, script], text=True), "plan")
    quickstart(prefix / "bin/terrane", top)


def git(top: Path, args: argparse.Namespace) -> None:
    options = ["--locked", f"--git={clone(top).as_uri()}", f"--profile={args.profile}", f"--root={top}/prefix"]
    # In a shared target directory Cargo would take the checkout's crates for the clone's, unless their wrapper differs.
    (wrapper := top / "env").symlink_to("/usr/bin/env")
    environment = os.environ | {"RUSTC_WORKSPACE_WRAPPER": str(wrapper)}
    subprocess.run(["cargo", "install", *options, "terrane"], cwd=top, env=environment, check=True)
    quickstart(top / "prefix/bin/terrane", top)


def sdk(top: Path, _: argparse.Namespace) -> None:
    subprocess.run(["cargo", "new", "--quiet", "--vcs=none", crate := top / "shop"], check=True)
    manifest = (crate / "Cargo.toml").read_text().replace("[dependencies]\n", examples("docs/sdk.md", "toml")[0])
    (crate / "Cargo.toml").write_text(manifest)
    (crate / "src/main.rs").write_text(examples("docs/sdk.md", "rust")[0])
    shutil.copy(clone(top) / "Cargo.lock", crate)
    subprocess.run(["cargo", "build"], cwd=crate, check=True)
    program = Path(os.environ.get("CARGO_TARGET_DIR", crate / "target"), "debug/shop")
    wrapper = [str(ROOT / "scripts/offline"), sys.executable, "-c", PREVIEW, str(ROOT / "tests/gke/gke_api.py")]
    expect(
        subprocess.check_output([*wrapper, program, "preview", "-var=zone=us-east1-b"], cwd=crate, text=True),
        "2 to add",
    )


def main() -> None:
    ways = {way.__name__: way for way in (archive, git, sdk)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ways", nargs="+", choices=ways)
    parser.add_argument("--archive", type=Path)
    parser.add_argument("--profile", default="release", help="for `cargo install`")
    args = parser.parse_args()
    for name in args.ways:
        with tempfile.TemporaryDirectory() as top:
            ways[name](Path(top), args)
        print(f"ok: {name}", flush=True)


if __name__ == "__main__":
    main()
