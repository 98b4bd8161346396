#!/usr/bin/env python3
"""A stand-in for the two services of AWS's IAM Identity Center that an SSO profile calls. Usage: sso.py PORT

The token `valid` gets credentials, and the refresh token `first` gets that token. Each request is a line of `sso.log`.
"""

from __future__ import annotations

import json
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        token = self.headers["x-amz-sso_bearer_token"]
        self.record(token)
        if token == "valid":
            keys = {"accessKeyId": "from-sso", "secretAccessKey": "testing", "sessionToken": "testing"}
            self.reply(200, {"roleCredentials": keys | {"expiration": int(time.time() + 3600) * 1000}})
        else:
            self.reply(401, {"message": "Session token not found or invalid"}, "UnauthorizedException")

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.record(json.dumps(body, sort_keys=True))
        if body["refreshToken"] == "first":
            self.reply(200, {"accessToken": "valid", "expiresIn": 3600, "refreshToken": "second"})
        else:
            self.reply(400, {"error": "invalid_grant"}, "InvalidGrantException")

    def record(self, detail: str) -> None:
        with Path("sso.log").open("a") as log:
            print(self.command, self.path, detail, file=log)

    def reply(self, status: int, body: dict[str, Any], error: str | None = None) -> None:
        self.send_response(status)
        self.send_header("content-type", "application/json")
        if error:
            self.send_header("x-amzn-errortype", error)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
