"""Installs terrane in each way that the manual gives, and uses it outside the checkout.

The quickstart has an empty home, and under root it is run as `nobody`. Cargo keeps its work in $CARGO_TARGET_DIR.
"""

from __future__ import annotations

import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support import ROOT
from tests.support.clouds import GKE_API
from tests.support.manual import examples

pytestmark = pytest.mark.full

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


@pytest.fixture
def top():
    """Another user can be let into this one, and not into pytest's own directories."""
    with tempfile.TemporaryDirectory() as directory:
        yield Path(directory)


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

    assert "9 added" in terrane("apply", "-auto-approve")
    assert (work / "out/server.pem").stat().st_uid != 0
    assert "No changes" in terrane("plan", "-detailed-exitcode")
    assert "9 destroyed" in terrane("destroy", "-auto-approve")


def clone(top: Path) -> Path:
    subprocess.run(["git", "clone", "--quiet", ROOT, top / "terrane"], check=True)
    return top / "terrane"


def test_archive(top, pytestconfig):
    archive = pytestconfig.option.archive
    assert archive, "name the archive with --archive"
    (prefix := top / "prefix").mkdir()
    subprocess.run(["tar", "-xzf", archive, "--strip-components=1", "-C", prefix], check=True)
    assert "terrane state mv" in (prefix / "share/man/man1/terrane.1").read_text()
    assert "Apache License" in (prefix / "share/doc/terrane/LICENSE").read_text()
    assert "tokio v" in (prefix / "share/doc/terrane/THIRD-PARTY-NOTICES").read_text()
    complete = 'source "$0"; COMP_WORDS=(terrane pl); COMP_CWORD=1; _terrane terrane pl terrane; echo "$COMPREPLY"'
    script = prefix / "share/bash-completion/completions/terrane"
    assert "plan" in subprocess.check_output(["bash", "-c", complete, script], text=True)
    quickstart(prefix / "bin/terrane", top)


def test_git(top, pytestconfig):
    """`cargo install --git`, from a clone of HEAD."""
    profile = pytestconfig.option.cargo_profile
    options = ["--locked", f"--git={clone(top).as_uri()}", f"--profile={profile}", f"--root={top}/prefix"]
    # In a shared target directory Cargo would take the checkout's crates for the clone's, unless their wrapper differs.
    (wrapper := top / "env").symlink_to("/usr/bin/env")
    environment = os.environ | {"RUSTC_WORKSPACE_WRAPPER": str(wrapper)}
    subprocess.run(["cargo", "install", *options, "terrane"], cwd=top, env=environment, check=True)
    quickstart(top / "prefix/bin/terrane", top)


def test_sdk(top):
    """The first example of docs/sdk.md, as a crate of its own beside a clone of HEAD."""
    subprocess.run(["cargo", "new", "--quiet", "--vcs=none", crate := top / "shop"], check=True)
    manifest = (crate / "Cargo.toml").read_text().replace("[dependencies]\n", examples("docs/sdk.md", "toml")[0])
    (crate / "Cargo.toml").write_text(manifest)
    (crate / "src/main.rs").write_text(examples("docs/sdk.md", "rust")[0])
    shutil.copy(clone(top) / "Cargo.lock", crate)
    subprocess.run(["cargo", "build"], cwd=crate, check=True)
    program = Path(os.environ.get("CARGO_TARGET_DIR", crate / "target"), "debug/shop")
    wrapper = [str(ROOT / "scripts/offline"), sys.executable, "-c", PREVIEW, str(GKE_API)]
    assert "2 to add" in subprocess.check_output(
        [*wrapper, program, "preview", "-var=zone=us-east1-b"], cwd=crate, text=True
    )
