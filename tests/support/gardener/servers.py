"""Serves the unmodified WSGI application of Keystone or of Neutron, under the lab's OpenStack interpreter.

Usage: servers.py keystone|neutron DIRECTORY DESCRIPTOR. The directory has the settings, and the descriptor is a socket
that listens. One request is served at a time, because SQLite has one writer.
"""

from __future__ import annotations

import gc
import json
import os
import socket
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer


def keystone(run: Path) -> Any:
    os.environ["OS_KEYSTONE_CONFIG_FILES"] = str(run / "keystone.conf")
    manage = [str(Path(sys.executable).with_name("keystone-manage")), "--config-file", str(run / "keystone.conf")]
    subprocess.run([*manage, "db_sync"], check=True)
    subprocess.run([*manage, "bootstrap", *json.loads((run / "bootstrap.json").read_text())], check=True)
    return import_module("keystone.wsgi.api").application


def neutron(run: Path) -> Any:
    os.environ["OS_NEUTRON_CONFIG_FILES"] = str(run / "neutron.conf")
    # The migration scripts are written for MySQL, so the tables are built from the models.
    with import_module("sqlalchemy").create_engine(f"sqlite:///{run}/neutron.db").begin() as database:
        database.exec_driver_sql("PRAGMA synchronous=OFF")
        import_module("neutron.db.migration.models.head").get_metadata().create_all(database)
    return import_module("neutron.wsgi.api").application


def main() -> None:
    name, directory, descriptor = sys.argv[1:]
    del sys.argv[1:]  # oslo.config would read them.
    application = {"keystone": keystone, "neutron": neutron}[name](Path(directory))
    # Collecting garbage among all that has been imported would be a good part of each request.
    gc.freeze()
    gc.set_threshold(100_000)
    listener = socket.socket(fileno=int(descriptor))
    server = WSGIServer(listener.getsockname(), WSGIRequestHandler, bind_and_activate=False)
    server.socket.close()
    server.socket = listener
    server.server_name, server.server_port = listener.getsockname()
    server.setup_environ()
    server.set_app(application)
    server.serve_forever()


if __name__ == "__main__":
    main()
