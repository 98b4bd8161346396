"""`remote-exec` and `file` on OpenSSH's server, beside OpenTofu. The commands run on this machine."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.services import free_port
from tests.support.stand_ins import tunnels

PROGRAMS = Path(os.environ["TERRANE_LAB"], "services/bin")
PASSWORD = "open sesame"
KINDS = {"ed25519": ["-t", "ed25519"], "ecdsa": ["-t", "ecdsa"], "rsa": ["-t", "rsa", "-b", "2048"]}


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture(scope="module")
def keys(server_directory):
    """Keys by name. The server takes those of KINDS and what `ca` has signed; `host_*` are its own."""
    with server_directory("keys") as directory:
        names = KINDS | {f"host_{kind}": options for kind, options in KINDS.items()}
        for name, options in (names | {"ca": KINDS["ed25519"], "stranger": KINDS["ed25519"]}).items():
            run(PROGRAMS / "ssh-keygen", *options, "-N", "", "-C", name, "-f", directory / name)
        for name, options in {
            "stranger": ["-n", "lab"],
            "host_ed25519": ["-h", "-n", "127.0.0.1"],
            "host_ecdsa": ["-h", "-n", "127.0.0.1", "-V", "20200101:20200102"],
        }.items():
            run(PROGRAMS / "ssh-keygen", "-s", directory / "ca", "-I", name, *options, directory / f"{name}.pub")
        (directory / "authorized").write_text("".join((directory / f"{kind}.pub").read_text() for kind in KINDS))
        hashed = run(PROGRAMS / "openssl", "passwd", "-6", PASSWORD).strip()
        (directory / "passwd").write_text(f"lab:{hashed}:65534:65534::{directory}:/bin/sh\n")
        (directory / "group").write_text("lab:x:65534:\n")
        yield directory


@contextmanager
def sshd(keys, *settings, port=None, hosts=tuple(KINDS)):
    """A server as `scripts/services.sh` starts it, with more `settings`. Gives its port."""
    port = port or free_port()
    settings = [
        *settings,
        *(f"HostKey {keys}/host_{kind}" for kind in hosts),
        f"ListenAddress 127.0.0.1:{port}",
        f"AuthorizedKeysFile {keys}/authorized",
        f"TrustedUserCAKeys {keys}/ca.pub",
        f"SetEnv PATH={PROGRAMS.resolve()}:/usr/bin:/bin",
        *("PermitOpen 127.0.0.1:*", "PidFile none", "StrictModes no", "PerSourcePenalties no", "MaxStartups 100"),
    ]
    users = {"LD_PRELOAD": PROGRAMS.parent / "lib/libnss_wrapper.so"}
    users |= {"NSS_WRAPPER_PASSWD": keys / "passwd", "NSS_WRAPPER_GROUP": keys / "group"}
    command = ["unshare", "--user", "--map-user=65534", "--map-group=65534", "env"]
    command += [*(f"{name}={value}" for name, value in users.items()), (PROGRAMS / "sshd").resolve()]
    log = keys / f"{port}.log"
    log.write_text("")
    server = subprocess.Popen([*command, "-D", "-E", log, "-f", "/dev/null", *(f"-o{it}" for it in settings)])
    try:
        wait_for(lambda: "listening" in log.read_text() or server.poll() is not None)
        assert server.poll() is None, log.read_text()
        yield port
    finally:
        server.kill()
        server.wait()


@pytest.fixture(scope="module")
def port(keys):
    with sshd(keys, f"HostCertificate {keys}/host_ed25519-cert.pub") as port:
        yield port


@pytest.fixture(autouse=True)
def no_agent(monkeypatch):
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)


@pytest.fixture
def login(keys, port):
    return {"host": "127.0.0.1", "port": port, "user": "lab", "private_key": (keys / "ed25519").read_text()}


def connection(arguments):
    lines = "".join(f"{name} = {json.dumps(value)}\n" for name, value in ({"timeout": "1s"} | arguments).items())
    return f"connection {{\n{lines}}}\n"


def provisioner(kind, more="", **arguments):
    lines = "".join(f"{name} = {json.dumps(value)}\n" for name, value in arguments.items())
    return f'provisioner "{kind}" {{\n{lines}{more}\n}}\n'


def resource(*parts, name="it"):
    return f'resource "terraform_data" "{name}" {{\n{"".join(parts)}\n}}\n'


def apply(workdir, module, *options):
    (workdir.path / "main.tf").write_text(module)
    return workdir.attempt("apply", "-auto-approve", *options)


def said(done):
    return " ".join((done.stdout + done.stderr).split())


def printed(done, name="it"):
    """The lines about the provisioners of a resource, without its address."""
    return re.findall(rf"^terraform_data\.{name}:? (Provisioning with.*|\(.*\S)", done.stdout, re.MULTILINE)


def statuses(workdir):
    return {it["name"]: it["instances"][0].get("status") for it in workdir.state().get("resources", [])}


def logins(workdir, cases):
    """Runs a command over each of the connections, which have names. Gives the run, and those that succeeded."""
    hello = provisioner("remote-exec", inline=["true"])
    done = apply(workdir, "".join(resource(connection(it), hello, name=name) for name, it in cases.items()))
    assert statuses(workdir).keys() == cases.keys(), said(done)
    return done, {name for name, status in statuses(workdir).items() if status is None}


def test_scripts_print_what_they_print_under_tofu(engine, oracle, login, keys):
    module = resource(
        connection(login | {"user": "nobody", "host_key": (keys / "ca.pub").read_text()}),
        provisioner(
            "remote-exec",
            connection({"user": "lab", "bastion_host": "127.0.0.1", "bastion_host_key": (keys / "ca.pub").read_text()}),
            inline=[
                "A='héllo  '",
                'echo "$A"',
                "echo; echo error >&2",
                "false",
                r"printf '1\r2\n'",
                "stty size",
                "echo $TERM",
            ],
        ),
        provisioner("remote-exec", connection({"user": "lab"}), scripts=["bash.sh", "plain.sh"]),
        provisioner("remote-exec", connection({"user": "lab"}) + "on_failure = continue", inline=["exit 3"]),
        provisioner("remote-exec", connection({"user": "lab"}), script="plain.sh"),
    )
    lines = []
    for workdir in (oracle, engine):
        (workdir.path / "bash.sh").write_text("#!/bin/bash\necho {a,b}c\n")
        (workdir.path / "plain.sh").write_text("echo plain")
        done = apply(workdir, module)
        assert done.returncode == 0, said(done)
        lines.append(printed(done))
    assert lines[1] == lines[0]
    assert "(remote-exec): ac bc" in lines[1]


def test_the_event_stream_and_the_plan_name_the_provisioner(engine, oracle, login, tmp_path):
    module = resource(
        connection(login),
        provisioner("file", content="a", destination=f"{tmp_path}/a"),
        provisioner("remote-exec", inline=["echo one", "sleep 0.2", "exit 1"]),
    )
    seen = []
    for workdir in (oracle, engine):
        (workdir.path / "main.tf").write_text(module)
        workdir.plan()
        described = workdir.json("show", "saved.plan")["configuration"]["root_module"]["resources"][0]["provisioners"]
        events = map(json.loads, workdir.attempt("apply", "-json", "saved.plan").stdout.splitlines())
        seen.append((described, [(it["@message"], it["hook"]) for it in events if it["type"].startswith("provision_")]))
    assert seen[1] == seen[0]


def tree(directory):
    files = sorted(directory.rglob("*"))
    return {str(it.relative_to(directory)): (it.stat().st_mode, it.is_file() and it.read_bytes()) for it in files}


def test_files_arrive_where_tofu_puts_them(engine, oracle, login):
    odd = "a b;'$(touch ran)*"
    large = os.urandom(5 << 20)
    for workdir in (oracle, engine):
        source, target = workdir.path / "source", workdir.path / "target"
        for directory in (source / "deep/empty", target / "named", target / "inside", target / "slash", target / odd):
            directory.mkdir(parents=True)
        for name, content in {"large": large, "nothing": b"", f"deep/{odd} é": b"odd"}.items():
            (source / name).write_bytes(content)
        (source / "nothing").chmod(0o755)
        (source / "link").symlink_to("deep")
        workdir.env["HOME"] = str(workdir.path)
        copies = {
            "source": "named",
            "source/": "inside",
            "source/deep": "new",
            "~/source/nothing": "slash/",
            "source/large": f"{odd}/{odd}",
        }
        blocks = [provisioner("file", source=it, destination=f"{target}/{to}") for it, to in copies.items()]
        blocks += [provisioner("file", content=it, destination=f"{target}/text{len(it)}") for it in ("", "é\n")]
        done = apply(workdir, resource(connection(login), *blocks))
        assert done.returncode == 0, said(done)
        assert printed(done) == ["Provisioning with 'file'..."] * len(blocks)
    assert tree(engine.path / "target") == tree(oracle.path / "target")
    assert (engine.path / "target/named/source/large").read_bytes() == large


def test_a_failure_says_why_and_taints(engine, login, tmp_path):
    (engine.path / "folder").mkdir()
    (engine.path / "folder/a").write_text("a")
    (engine.path / "windows.sh").write_bytes("\ufeff#!/bin/sh\r\ntrue\r\n".encode())
    cases = {
        "Process exited with status 7": provisioner("remote-exec", inline=["exit 7"]),
        "lines end in CRLF": provisioner("remote-exec", script="windows.sh"),
        "/absent.sh": provisioner("remote-exec", scripts=["windows.sh", "absent.sh"]),
        "inline commands cannot be empty": provisioner("remote-exec", inline=["true", ""]),
        "/nowhere/: No such file": provisioner("file", content="a", destination=f"{tmp_path}/nowhere/a"),
        "/unmade: No such file": provisioner("file", source="folder/", destination=f"{tmp_path}/unmade"),
        "Is a directory": provisioner("file", source="folder/a", destination=str(engine.path)),
    }
    module = "".join(resource(connection(login), it, name=f"r{n}") for n, it in enumerate(cases.values()))
    done = apply(engine, module + resource(provisioner("remote-exec", inline=["true"])))
    for words in [
        *cases,
        "has a connection block",
        "Error: file provisioner error",
        "Error: remote-exec provisioner error",
    ]:
        assert words in said(done)
    assert list(statuses(engine).values()) == ["tainted"] * (len(cases) + 1)


def test_a_copy_fails_if_the_other_end_stops_taking_it(engine, login, keys, tmp_path):
    with (engine.path / "large").open("wb") as large:
        large.truncate(8 << 20)
    # A stand-in for `scp` that accepts the file, takes none of it, and ends.
    (tmp_path / "stall").write_text("printf '\\000'; read line; printf '\\000'; sleep 1; exit 1\n")
    with sshd(keys, f"ForceCommand sh {tmp_path}/stall") as port:
        copy = provisioner("file", source="large", destination="large.out")
        done = apply(engine, resource(connection(login | {"port": port}), copy))

    assert "Error: file provisioner error" in said(done)
    assert statuses(engine) == {"it": "tainted"}


def test_a_script_is_private_and_is_emptied(engine, login, keys):
    name = "my script; %RAND%.sh"
    module = resource(
        connection(login | {"script_path": name}), provisioner("remote-exec", inline=['printf %s $(stat -c %a "$0")'])
    )
    assert printed(apply(engine, module))[-1] == "(remote-exec): 700"
    [script] = keys.glob("my script; [0-9]*.sh")
    assert script.read_text() == ""


def test_each_kind_of_login_works_as_under_tofu(engine, oracle, login, keys, tmp_path):
    cases = {kind: login | {"private_key": (keys / kind).read_text()} for kind in KINDS}
    for kind, form in [("rsa", "PEM"), ("rsa", "PKCS8"), ("ecdsa", "PEM"), ("ecdsa", "PKCS8")]:
        run(PROGRAMS / "ssh-keygen", "-p", "-N", "", "-m", form, "-f", shutil.copy(keys / kind, tmp_path / "key"))
        cases[f"{kind}_{form}"] = login | {"private_key": (tmp_path / "key").read_text()}
    stranger = login | {"private_key": (keys / "stranger").read_text()}
    cases["certificate"] = stranger | {"certificate": (keys / "stranger-cert.pub").read_text()}
    cases["password"] = stranger | {"password": PASSWORD}
    cases["bastion"] = cases["certificate"] | {"bastion_host": "127.0.0.1"}
    cases["crlf"] = login | {"private_key": login["private_key"].replace("\n", "\r\n")}
    patient = {name: it | {"timeout": "30s"} for name, it in cases.items()}
    for workdir in (oracle, engine):
        done, succeeded = logins(workdir, patient)
        assert succeeded == cases.keys(), said(done)


def test_a_server_that_needs_a_key_and_a_password_gets_both(engine, login, keys):
    old = ["KexAlgorithms ecdh-sha2-nistp256", "Ciphers aes128-ctr", "MACs hmac-sha1"]
    with sshd(keys, "AuthenticationMethods password,publickey", *old) as port:
        cases = {"both": login | {"port": port, "password": PASSWORD}, "key": login | {"port": port}}
        done, succeeded = logins(engine, cases)
    assert succeeded == {"both"}
    assert "offered nothing, and takes password" in said(done)


def test_a_login_that_fails_shows_no_secret(engine, login, keys, tmp_path):
    run(PROGRAMS / "ssh-keygen", "-p", "-N", "a passphrase", "-f", shutil.copy(keys / "ed25519", tmp_path / "key"))
    stranger = (keys / "stranger").read_text()
    cases = {
        "offered the private key and the password": {"private_key": stranger, "password": "wrong-s3cret"},
        "private_key is protected by a passphrase": {"private_key": (tmp_path / "key").read_text()},
        "private_key is not an RSA": {"private_key": "wrong-s3cret"},
        "certificate is not an OpenSSH certificate": {"certificate": stranger},
        "certificate is for another key": {"certificate": (keys / "stranger-cert.pub").read_text()},
        "SSH_AUTH_SOCK is not set": {"agent": True},
        "bastion_port must be a whole number": {"bastion_host": "127.0.0.1", "bastion_port": 70000},
        "host cannot be empty": {"host": ""},
    }
    engine.env["TF_LOG"] = "trace"
    done, succeeded = logins(engine, {f"r{n}": login | it for n, it in enumerate(cases.values())})
    assert not succeeded
    for words in cases:
        assert words in said(done)
    for secret in ("s3cret", stranger.splitlines()[3], login["private_key"].splitlines()[3]):
        assert secret not in said(done) + json.dumps(engine.state())


def test_only_the_expected_host_key_is_taken(engine, login, keys):
    public = {it.stem: it.read_text() for it in keys.glob("*.pub")}
    with sshd(keys, f"HostCertificate {keys}/host_ecdsa-cert.pub", hosts=["ecdsa"]) as other:
        bastion = login | {"bastion_host": "127.0.0.1", "bastion_port": other, "host_key": public["host_rsa"]}
        good = {name: login | {"host_key": public[name]} for name in ("host_ed25519", "host_ecdsa", "host_rsa", "ca")}
        good["bastion"] = bastion | {"bastion_host_key": public["host_ecdsa"]}
        bad = {
            "stranger": login | {"host_key": public["stranger"]},
            "other_name": login | {"host": "localhost", "host_key": public["ca"]},
            "expired": login | {"port": other, "host_key": public["ca"]},
            "wrong_bastion": bastion | {"bastion_host_key": public["stranger"]},
            "unnamed_bastion": bastion,
        }
        done, succeeded = logins(engine, good | bad)
    assert succeeded == good.keys()
    for words in ("is not signed by the expected key", "is for other hosts", "is out of date", "the bastion lab@"):
        assert words in said(done)


def test_the_agent_logs_in_with_the_preferred_key_and_is_forwarded(engine, oracle, login, keys, tmp_path):
    environment = {"SSH_AUTH_SOCK": str(keys / "agent")}
    with (
        sshd(keys, "MaxAuthTries 2") as port,
        subprocess.Popen([PROGRAMS / "ssh-agent", "-D", "-a", keys / "agent"]) as agent,
    ):
        try:
            wait_for((keys / "agent").exists)
            run(PROGRAMS / "ssh-add", *(keys / it for it in ("ca", "host_ecdsa", "host_rsa", "rsa")), env=environment)
            listing = provisioner("remote-exec", inline=["ssh-add -l | wc -l"])
            keyless = login | {"port": port, "private_key": None}
            module = resource(connection(keyless | {"agent_identity": "rsa"}), listing, name="comment")
            module += resource(connection(keyless | {"agent_identity": str(keys / "rsa")}), listing, name="file")
            module += resource(connection(keyless), listing, name="unsorted")
            module += resource(connection(login | {"agent": False}), listing, name="off")
            for workdir in (oracle, engine):
                workdir.env |= environment
                done = apply(workdir, module)
                assert statuses(workdir) == {"comment": None, "file": None, "off": None, "unsorted": "tainted"}, said(
                    done
                )
                assert [printed(done, name)[-1][-1] for name in ("comment", "file", "off")] == ["4", "4", "0"]
        finally:
            agent.kill()


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_proxy_leads_to_the_host_or_its_bastion(engine, oracle, login, port, scheme):
    with tunnels.tunnels(port) as own:
        proxy = {"proxy_scheme": scheme, "proxy_host": "127.0.0.1", "proxy_port": own, "timeout": "30s"}
        proxy |= {"proxy_user_name": tunnels.USER, "proxy_user_password": tunnels.PASSWORD}
        cases = {
            "host": login | proxy | {"host": tunnels.NAME},
            "bastion": login | proxy | {"bastion_host": tunnels.NAME},
        }
        cases["wrong"] = cases["host"] | {"proxy_user_password": "wrong-s3cret", "timeout": "1s"}
        (theirs, expected), (ours, succeeded) = logins(oracle, cases), logins(engine, cases)
    assert succeeded == expected == {"host", "bastion"}
    assert printed(ours, "bastion") == printed(theirs, "bastion")
    assert "did not open a tunnel" in said(ours) and "s3cret" not in said(ours)


def start(engine, module):
    (engine.path / "main.tf").write_text(module)
    command = [engine.program, "apply", "-auto-approve", "-no-color"]
    return subprocess.Popen(command, cwd=engine.path, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)


def read_until(process, words):
    assert any(words in line for line in process.stdout)


def test_a_machine_that_comes_up_late_is_waited_for(engine, login, keys):
    late = login | {"port": free_port(), "timeout": "1m"}
    with start(engine, resource(connection(late), provisioner("remote-exec", inline=["true"]))) as process:
        read_until(process, "Connecting to remote host")
        read_until(process, "Connecting to remote host")
        with sshd(keys, port=late["port"]):
            read_until(process, "Apply complete")


def test_an_interrupt_hangs_up_and_taints_whatever_on_failure_says(engine, login, tmp_path):
    lines = [f"trap 'touch {tmp_path}/ended; exit' HUP", "echo running", "for i in $(seq 600); do sleep 0.1; done"]
    module = resource(connection(login), provisioner("remote-exec", "on_failure = continue", inline=lines))
    with start(engine, module) as process:
        read_until(process, "(remote-exec): running")
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert (process.returncode, statuses(engine)) == (1, {"it": "tainted"})
    wait_for((tmp_path / "ended").exists)


@pytest.mark.parametrize("mark", ["sensitive", "ephemeral"])
def test_a_secret_argument_hides_the_output_and_leaves_no_script(engine, login, tmp_path, mark):
    module = f'variable "it" {{\n{mark} = true\n}}\n'
    kept = connection(login | {"script_path": f"{tmp_path}/script", "user": '${substr("lab${var.it}", 0, 3)}'})
    kept = kept.replace('\\"', '"')
    module += resource(kept, provisioner("remote-exec", inline=["echo ${var.it}", "exit 2"]))
    module += resource(kept, provisioner("file", content="a", destination=f"{tmp_path}/${{var.it}}/a"), name="file")
    module += resource(kept.replace("/script", "/other"), provisioner("remote-exec", inline=["true"]), name="plain")
    engine.env["TF_VAR_it"] = "s3cret"
    done = apply(engine, module)
    assert printed(done)[1:] == [f"(remote-exec): (output suppressed due to {mark} value in config)"]
    assert "(remote-exec):   User: (sensitive value)" in printed(done, "plain")
    assert "status 2" in said(done) and "the upload failed" in said(done) and "s3cret" not in said(done)
    assert (tmp_path / "script").read_text() == ""


def test_provisioners_run_at_destroy_time_also_from_a_removed_block(engine, login):
    goodbye = provisioner("remote-exec", "when = destroy", inline=["echo bye ${self.output}"])
    names = ["it", "gone", "shared"]
    apply(engine, "".join(resource(f'input = "{name}"', name=name) for name in names))
    removed = "removed {{\nfrom = terraform_data.{}\nlifecycle {{ destroy = true }}\n{}}}\n".format
    module = resource("count = 0\n", connection(login), goodbye) + removed("shared", connection(login) + goodbye)
    module += removed("gone", goodbye.replace("when = destroy", "when = destroy\n" + connection(login)))
    done = apply(engine, module)
    assert [f"(remote-exec): bye {name}" in done.stdout for name in names] == [True] * 3, said(done)
    assert statuses(engine) == {}


def test_winrm_is_refused_before_any_change_and_only_if_it_would_be_used(engine):
    winrm = connection({"type": "winrm", "host": "127.0.0.1", "https": True})
    on_create = winrm + provisioner("remote-exec", "on_failure = continue", inline=["dir"])
    on_destroy = winrm + provisioner("file", "when = destroy", content="a", destination="a")
    assert apply(engine, resource()).returncode == 0
    harmless = (
        resource(on_create) + resource("count = 0\n", on_create, name="none") + resource(on_destroy, name="later")
    )
    harmless += resource(winrm, provisioner("local-exec", command="true"), name="local")
    assert apply(engine, harmless).returncode == 0
    before = engine.state()
    for more, option in [
        (resource("count = 3\n", on_create, name="new"), "-lock=true"),
        ("", "-replace=terraform_data.it"),
        ("", "-destroy"),
    ]:
        done = apply(engine, harmless + resource(name="innocent") + more, option)
        assert said(done).count("terrane does not support WinRM") == 1
        assert engine.state() == before


@pytest.mark.parametrize(
    "block",
    [
        provisioner("remote-exec"),
        provisioner("remote-exec", inline=["a"], script="b"),
        provisioner("file", destination="a"),
        provisioner("file", destination="a", source="b", content="c"),
        provisioner("file", source="a"),
    ],
    ids=range(5),
)
def test_a_wrong_choice_of_arguments_is_invalid(engine, oracle, block):
    for workdir in (oracle, engine):
        (workdir.path / "main.tf").write_text(resource(connection({"host": "127.0.0.1"}), block))
        assert json.loads(workdir.attempt("validate", "-json").stdout)["error_count"] == 1
