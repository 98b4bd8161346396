# Terragrunt and Terratest run a command again if its errors have Go's words for a timeout or a reset, Git's for a 429,
# or S3's for a bucket that is not there yet.
#> (?s)Failed to query available provider packages.*timeout
#> (?s)provider.*tcp.*timeout
#> Client\.Timeout exceeded while awaiting headers
#> (?s)provider.*tcp.*connection reset by peer
#> read: connection reset by peer
#> (?s)Could not download module.*The requested URL returned error: 429
#> read: connection reset by peer
#> NoSuchBucket: The specified bucket does not exist
cat >server.py <<'E'
import http.server, socket, struct
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if "silent" in self.path:
            self.rfile.read()
        elif "reset" in self.path:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            socket.close(self.connection.detach())
        elif "absent" in self.path:
            self.send_response(404)
            self.end_headers()
            self.wfile.write(b"<Error><Code>NoSuchBucket</Code><Message>The specified bucket does not exist</Message></Error>")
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

keeping() { printf 'terraform {\n backend "%s" {\n %b\n }\n}\n' "$1" "$2" >main.tf; quietly plan; rm -rf .terraform; }
keeping http 'address = "http://127.0.0.1:9461/reset"\n retry_max = 0'
matches 'read: connection reset by peer'
keeping s3 'bucket = "absent"\n key = "k"\n region = "eu-west-1"\n access_key = "fake"\n secret_key = "fake"
  use_path_style = true\n endpoints = { s3 = "http://127.0.0.1:9461" }'
matches 'NoSuchBucket: The specified bucket does not exist'
