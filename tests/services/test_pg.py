"""What is particular to the backend `pg`, on a real PostgreSQL and beside OpenTofu."""

from __future__ import annotations

import json
import os
import signal
import socket
import socketserver
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.support import paused
from tests.support.cli import Workdir
from tests.support.paused import paused_apply, wait_until
from tests.support.relays import splice
from tests.support.services import service

BLOCK = 'terraform {\n  backend "pg" {}\n}\n'
ALL = ["terraform_data.first", "terraform_data.gate", "terraform_data.last"]
APPLY = ("apply", "-auto-approve")


class Postgres:
    def __init__(self, server):
        self.home = server.home
        self.url = server.env["PG_CONN_STR"]
        self.port = urlsplit(self.url).port
        self.authority = server.env["SSL_CERT_FILE"]

    def sql(self, sql):
        psql = Path(os.environ["TERRANE_LAB"], "services/bin/psql")
        done = subprocess.run([psql, "-XqAt", self.url, "-c", sql], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def role(self, name):
        """Makes a role, and gives its connection string."""
        self.sql(f"CREATE ROLE {name} LOGIN PASSWORD 'lab-password'")
        return self.url.replace("//lab:", f"//{name}:")

    def holder(self):
        return int(self.sql("SELECT DISTINCT pid FROM pg_locks WHERE locktype = 'advisory'"))


@pytest.fixture(scope="module")
def pg(server_directory):
    """A server of this module's own, as tests crash it and change who may log in."""
    with server_directory("pg") as directory, service("pg", directory) as server:
        yield Postgres(server)


@pytest.fixture
def schema(pg, engine, oracle, test_number):
    """Gives both programs the module of `paused`, with its state in a new schema."""
    name = f"s{test_number}"
    for work in engine, oracle:
        work.env = {"PG_CONN_STR": pg.url, "PG_SCHEMA_NAME": name, "HOME": str(work.path)}
        (work.path / "main.tf").write_text(BLOCK + paused.MODULE)
    return name


def stored(work):
    return work.run("state", "list").split()


def test_names_stay_text_and_either_goes_on_in_the_others_directory(pg, engine, oracle, schema):
    odd = "a\"; DROP TABLE x; --'é $1"
    block = f'terraform {{\n backend "pg" {{\n table_name = {json.dumps(odd * 2)}\n skip_index_creation = false\n}}\n}}'
    for maker, follower in (engine, oracle), (oracle, engine):
        maker.env["PG_SCHEMA_NAME"] = odd + maker.path.name
        (maker.path / "main.tf").write_text(block + paused.MODULE)
        maker.run("init")
        maker.run("workspace", "new", "a$b")
        maker.run(*APPLY)
        there = Workdir(follower.program, maker.path, maker.env)

        assert there.run("workspace", "list").split() == ["default", "*", "a$b"]
        there.run("plan", "-detailed-exitcode")
        there.run("workspace", "select", "default")
        there.run("workspace", "delete", "-force", "a$b")
        assert maker.run("workspace", "list").split() == ["*", "default"]


@pytest.mark.parametrize("holder_is_terrane", [True, False])
def test_a_run_that_began_without_a_row_excludes_the_other_to_its_end(pg, engine, oracle, schema, holder_is_terrane):
    holder, other = (engine, oracle) if holder_is_terrane else (oracle, engine)
    holder.run("init")
    other.run("init")
    with paused_apply(holder) as apply:
        if holder_is_terrane:
            wait_until(lambda: pg.sql(f"SELECT id FROM {schema}.states"))
        else:
            assert "first state" in other.refusal("plan")
            state = json.dumps({"version": 4, "serial": 0, "lineage": "first"})
            pg.sql(f"INSERT INTO {schema}.states (name, data) VALUES ('default', '{state}')")

        assert "Error acquiring the state lock" in other.refusal("plan")
        assert "still connected" in engine.refusal("force-unlock", "-force", "any")
        assert apply.finish()[0] == 0
    other.run("plan")


def test_a_lock_leaves_other_workspaces_free_and_pins_its_session_without_a_snapshot(pg, engine, oracle, schema):
    oracle.run("init")
    oracle.run("workspace", "new", "other")
    engine.run("workspace", "new", "own")
    with paused_apply(engine):
        oracle.run("plan")
        oracle.run("workspace", "select", "own")
        assert "already locked" in oracle.refusal("plan")
        session = f"SELECT state, backend_xmin, backend_xid FROM pg_stat_activity WHERE pid = {pg.holder()}"
        wait_until(lambda: pg.sql(session) == "idle in transaction||")


def test_a_killed_run_leaves_its_journal_on_the_server_and_no_lock(pg, engine, oracle, schema):
    with paused_apply(engine) as apply:
        apply.kill()
    oracle.run("init")
    assert oracle.run("workspace", "list").split() == ["*", "default"]
    elsewhere = Workdir(engine.program, oracle.path, engine.env)

    assert "terraform_data.first" in stored(elsewhere)
    elsewhere.run(*APPLY, "-lock-timeout=20s")
    assert stored(oracle) == ALL
    assert pg.sql(f"SELECT count(*) FROM {schema}.terrane_journal_states") == "0"


def test_a_server_that_crashes_in_mid_apply_loses_nothing(pg, engine, schema):
    with paused_apply(engine) as apply:
        # The server answers the death of a session's process by ending all others, and recovering.
        os.kill(pg.holder(), signal.SIGKILL)
        status, printed = apply.finish()

    assert status == 0, printed
    assert stored(engine) == ALL


def test_a_run_whose_state_was_written_while_it_was_cut_off_writes_nothing(pg, engine, oracle, schema):
    engine.env["PG_CONN_STR"] = pg.role(schema)
    pg.sql(f"ALTER ROLE {schema} SUPERUSER")
    (oracle.path / "main.tf").write_text(BLOCK + 'resource "terraform_data" "theirs" {}')
    oracle.run("init")
    rows = f"SELECT data FROM {schema}.states UNION ALL SELECT data FROM {schema}.terrane_journal_states"
    with paused_apply(engine) as apply:
        pg.sql(f"ALTER ROLE {schema} NOLOGIN")
        pg.sql(f"SELECT pg_terminate_backend({pg.holder()}, 20000)")
        oracle.run(*APPLY)
        before = pg.sql(rows)
        pg.sql(f"ALTER ROLE {schema} LOGIN")
        status, printed = apply.finish()

    assert status == 1 and "lost its lock" in printed, printed
    assert pg.sql(rows) == before
    assert '"gate"' in (engine.path / "errored.tfstate").read_text()


def test_a_role_with_only_the_rights_that_opentofu_needs_keeps_its_journal_in_the_directory(pg, engine, oracle, schema):
    engine.env["PG_SKIP_SCHEMA_CREATION"] = "true"
    assert "does not exist" in engine.refusal("init")
    oracle.run("init")
    engine.env["PG_CONN_STR"] = pg.role(schema)
    pg.sql(f"GRANT USAGE ON SCHEMA {schema} TO {schema}; GRANT ALL ON {schema}.states TO {schema}")
    pg.sql(f"GRANT USAGE ON public.global_states_id_seq TO {schema}")

    assert "no journal in the backend" in engine.run(*APPLY)
    engine.env |= {"PG_CONN_STR": pg.url, "PG_SKIP_TABLE_CREATION": "1"}
    assert "skip_table_creation" in engine.run("destroy", "-auto-approve")
    assert pg.sql(f"SELECT tablename FROM pg_tables WHERE schemaname = '{schema}'") == "states"


def test_every_role_that_has_the_states_has_the_journal_or_is_refused(pg, engine, oracle, schema):
    def admit(name):
        url = pg.role(role := schema + name)
        pg.sql(f"GRANT ALL ON SCHEMA {schema} TO {role}; GRANT ALL ON {schema}.states TO {role}")
        pg.sql(f"GRANT USAGE ON public.global_states_id_seq TO {role}")
        return Workdir(engine.program, oracle.path, engine.env | {"PG_CONN_STR": url})

    oracle.run("init")
    first, second = admit("first"), admit("second")
    with paused_apply(first) as apply:
        apply.kill()

    assert "terraform_data.first" in stored(second)
    assert "needs the same rights" in admit("later").refusal("state", "list")


def test_runs_that_begin_together_make_the_tables_once(pg, engine, schema, tmp_path):
    def begin(name):
        (directory := tmp_path / name).mkdir()
        work = Workdir(engine.program, directory, engine.env)
        (directory / "main.tf").write_text(BLOCK + 'resource "terraform_data" "a" {}')
        work.run("workspace", "new", "-lock-timeout=60s", name)
        return work.run(*APPLY, "-lock-timeout=60s")

    with ThreadPoolExecutor() as pool:
        assert not any("Warning" in printed for printed in pool.map(begin, "abcd"))
    assert pg.sql(f"SELECT count(*) FROM {schema}.states WHERE data LIKE '%terraform_data%'") == "4"


def openssl(directory, words):
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    subprocess.run(
        ["openssl", "req", "-x509", *f"{key} {words}".split()], cwd=directory, check=True, capture_output=True
    )


def test_connection_settings_mean_what_they_mean_to_opentofu(pg, engine, oracle, schema, tmp_path):
    openssl(tmp_path, "-subj /CN=other -keyout other.key -out other.crt")
    signed = f"-CA {pg.authority} -CAkey {Path(pg.authority).with_suffix('.key')} -addext basicConstraints=CA:FALSE"
    openssl(tmp_path, f"-subj /CN=certified {signed} -keyout client.key -out client.crt")
    pg.sql("CREATE ROLE certified SUPERUSER LOGIN")
    rules = pg.home / "data/pg_hba.conf"
    rules.write_text("hostssl all certified all cert\n" + rules.read_text())
    pg.sql(f"ALTER SYSTEM SET ssl_ca_file = '{pg.authority}'")
    pg.sql("SELECT pg_reload_conf()")
    for name, mode in ("private", 0o600), ("public", 0o644):
        (tmp_path / name).write_text(f"# note\n\n*:1:*:*:wrong\n127.0.0.1:{pg.port}:*:lab:lab\\-password\r\n")
        (tmp_path / name).chmod(mode)
    server = f"host=127.0.0.1 port={pg.port} dbname=postgres"
    login = f"{server} user=lab password='lab-password'"
    variables = {"PGHOST": "localhost", "PGPORT": str(pg.port), "PGUSER": "lab", "PGDATABASE": "postgres"}
    cases = [
        (True, login, {}),
        (True, f"{login} sslmode=disable search_path='a, b'", {}),
        (True, f"{login} sslrootcert=missing", {}),
        (True, f"{login} sslmode=verify-ca sslrootcert={pg.authority}", {}),
        (True, f"{login} sslmode=verify-full", {"SSL_CERT_FILE": pg.authority}),
        (True, "", variables | {"PGPASSWORD": "lab-password"}),
        (True, f"{server} user=lab", {"PGPASSFILE": str(tmp_path / "private")}),
        (True, f"{server} user=certified sslcert=../client.crt sslkey=../client.key", {}),
        (False, f"{server} user=certified", {}),
        (False, f"{server} user=lab", {"PGPASSFILE": str(tmp_path / "public")}),
        (False, f"{login} sslrootcert=../other.crt", {}),
        (False, f"{login} sslmode=verify-ca", {}),
        (False, login, {"PGSSLMODE": "verify-full"}),
        (False, f"{login} sslmode=prefer", {}),
        (False, f"{login} no_such_setting=1", {}),
        (False, pg.url.replace("lab-password", "lab-password2"), {}),
    ]
    for works, conn_str, more in cases:
        for work in oracle, engine:
            done = Workdir(work.program, work.path, work.env | more | {"PG_CONN_STR": conn_str}).attempt("init")

            assert (done.returncode == 0) == works, (work.program, conn_str, more, done.stderr)
            assert "lab-password" not in done.stdout + done.stderr


@contextmanager
def relay(address, port):
    """Leads a Unix socket, or another loopback address, to the server."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as server:
                splice(self.request, server)

    kind = socketserver.ThreadingUnixStreamServer if isinstance(address, str) else socketserver.ThreadingTCPServer
    with kind(address, Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield
        finally:
            listener.shutdown()


def test_only_verify_full_checks_the_name_and_a_socket_needs_no_tls(pg, engine, schema, tmp_path_factory):
    directory = tmp_path_factory.mktemp("socket")
    login = f"port={pg.port} dbname=postgres user=lab password=lab-password sslrootcert={pg.authority}"
    with relay(("127.0.0.2", pg.port), pg.port), relay(f"{directory}/.s.PGSQL.{pg.port}", pg.port):
        engine.env["PG_CONN_STR"] = f"{login} host=127.0.0.2 sslmode=verify-full"
        assert "not valid for name" in engine.refusal("init")
        for rest in "host=127.0.0.2 sslmode=verify-ca", f"host={directory} sslmode=verify-full":
            engine.env["PG_CONN_STR"] = f"{login} {rest}"
            engine.run("init")


def test_the_systems_authorities_are_trusted_only_with_a_check_of_the_name(pg, engine, schema):
    login = f"host=127.0.0.1 port={pg.port} dbname=postgres user=lab password=lab-password sslrootcert=system"
    engine.env["PG_CONN_STR"] = login
    assert "certificate" in engine.refusal("init")
    engine.env["SSL_CERT_FILE"] = pg.authority
    engine.run("init")
    engine.env["PG_CONN_STR"] += " sslmode=require"
    assert "verify-full" in engine.refusal("init")
