# Terragrunt and Terratest run a command again if its errors have Go's words for a timeout or a reset, or Git's for a 429.
#> (?s)Failed to query available provider packages.*timeout
#> (?s)provider.*tcp.*timeout
#> Client\.Timeout exceeded while awaiting headers
#> (?s)provider.*tcp.*connection reset by peer
#> read: connection reset by peer
#> (?s)Could not download module.*The requested URL returned error: 429
cat >server.py <<'E'
import http.server, socket, struct
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if "silent" in self.path:
            self.rfile.read()
        elif "reset" in self.path:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            socket.close(self.connection.detach())
        else:
            self.send_error(429)
http.server.ThreadingHTTPServer(("127.0.0.1", 9461), Handler).serve_forever()
E
serve 9461 python3 server.py
echo 'host "registry.test" { services = { "providers.v1" = "http://127.0.0.1:9461/" } }' >rc
export TF_CLI_CONFIG_FILE=$PWD/rc TF_REGISTRY_DISCOVERY_RETRY=0
matches() { for pattern; do grep -qPz -- "$pattern" log && echo "$pattern"; done; }
needing() { printf 'terraform {\n required_providers {\n p = { source = "registry.test/acme/%s" }\n }\n}\n' "$1" >main.tf; quietly init; }

TF_REGISTRY_CLIENT_TIMEOUT=1 needing silent
matches '(?s)Failed to query available provider packages.*timeout' '(?s)provider.*tcp.*timeout' 'Client\.Timeout exceeded while awaiting headers'
needing reset
matches '(?s)provider.*tcp.*connection reset by peer' 'read: connection reset by peer'
echo 'module "m" { source = "git::http://127.0.0.1:9461/busy.git" }' >main.tf; quietly init
matches '(?s)Could not download module.*The requested URL returned error: 429'
