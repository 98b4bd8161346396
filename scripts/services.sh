#!/usr/bin/env bash
# Throwaway servers on loopback for state backends, key providers, OCI packages and provisioners.
#
#   services.sh up NAME DIR   start an empty server, and print the path of its `env` file when it is ready
#   services.sh down DIR      stop every server of DIR and delete their data; DIR/*.log stay
#
# NAME is azurerm, gcs, kms, minio, oci, pg, seaweedfs, sshd or vault. `up` writes DIR/NAME/env, to be sourced, and
# DIR/NAME/lab.tf, to be copied into a module. The servers are in the lab that TERRANE_LAB names, as the part `services`
# of lab.py; `kms` needs the part `aws`, and `vault` its own. Also needs curl, flock, jq, openssl, python3, setsid and unshare.
set -euo pipefail
umask 077

die() { echo "services.sh: $*" >&2; exit 1; }

scripts=$(dirname "$(realpath "$0")")
free_port() { "$scripts/free-port"; }

# Pids get reused, so a pid file also holds the time at which its process started.
birth() { sed 's/.*) //' "/proc/$1/stat" 2>/dev/null | awk '$1 != "Z" { print $20 }'; }
running() { local pid born; [[ -s $1 ]] && read -r pid born <"$1" && [[ $(birth "$pid") == "${born:-none}" ]]; }

# start LABEL COMMAND...: run a server in a process group of its own.
start() {
  local label=$1
  shift
  HOME=$home setsid "$@" </dev/null >"$dir/$label.log" 2>&1 &
  echo "$! $(birth $!)" >"$home/$label.pid"
  disown
}

# await COMMAND...: poll COMMAND until it succeeds; fail if the server exits or two minutes pass.
await() {
  local deadline=$((SECONDS + 120))
  until "$@" >/dev/null 2>&1; do
    sleep 0.1
    if ! running "$home/$name.pid" || ((SECONDS > deadline)); then
      tail -n 20 "$dir/$name.log" >&2
      die "$name did not become ready; see $dir/$name.log"
    fi
  done
}

http() { curl -qfsS --noproxy '*' --max-time 20 "$@"; }
https() { http --cacert "$dir/ca.crt" "$@"; }
exports() { printf 'export %q\n' "$@" >>"$home/env"; }
settings() { { echo 'terraform {' && sed 's/^./  &/' && echo '}'; } >"$home/lab.tf"; }

# One CA for all servers of DIR, so that their `env` files can be combined.
certificate() {
  local key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30)
  [[ -s $dir/ca.crt ]] || openssl req -x509 "${key[@]}" -subj /CN=lab-ca -keyout "$dir/ca.key" -out "$dir/ca.crt" 2>/dev/null
  openssl req -x509 "${key[@]}" -subj /CN=lab -CA "$dir/ca.crt" -CAkey "$dir/ca.key" \
    -addext "subjectAltName=IP:127.0.0.1,DNS:localhost${1:+,DNS:$1}" -addext basicConstraints=critical,CA:FALSE \
    -keyout tls.key -out tls.crt 2>/dev/null
  exports SSL_CERT_FILE="$dir/ca.crt"
}

# PostgreSQL refuses root, and sshd as root needs a system account. So both run as the user `lab` of a user namespace.
unprivileged() {
  echo "lab:x:65534:65534::$home:/bin/sh" >passwd
  echo "lab:x:65534:" >group
  as_lab=(unshare --user --map-user=65534 --map-group=65534 env LD_PRELOAD="$TERRANE_LAB/services/lib/libnss_wrapper.so"
    NSS_WRAPPER_PASSWD="$home/passwd" NSS_WRAPPER_GROUP="$home/group")
}

up_azurerm() {
  local host=lab.blob.azurite.test proxy key sas expiry signature
  key=$(openssl rand -base64 32)
  certificate $host
  start azurerm env AZURITE_ACCOUNTS="lab:$key" azurite-blob --blobHost 127.0.0.1 --blobPort "$port" \
    --cert tls.crt --key tls.key --inMemoryPersistence --disableTelemetry --skipApiVersionCheck
  expiry=$(date -u -d '+30 days' +%FT%TZ)
  signature=$(printf 'lab\nrwdlac\nb\nsco\n\n%s\n\nhttps\n2019-12-12\n' "$expiry" |
    openssl dgst -sha256 -binary -mac HMAC -macopt "hexkey:$(base64 -d <<<"$key" | od -An -vtx1 | tr -d ' \n')" | base64)
  sas="sv=2019-12-12&ss=b&srt=sco&sp=rwdlac&se=$expiry&spr=https&sig=$(jq -rn --arg s "$signature" '$s | @uri')"
  await https -X PUT "https://$address/lab/states?restype=container&$sas"

  # The backend has no setting for its endpoint, but takes the DNS suffix from a cloud's description. Azurite serves one.
  https -X PUT -H 'x-ms-blob-public-access: blob' "https://$address/lab/metadata?restype=container&$sas"
  https -X PUT -H 'x-ms-blob-type: BlockBlob' "https://$address/lab/metadata/endpoints?$sas" --json "$(
    jq -n --arg url "https://$address/" '{name: "lab", suffixes: {storage: "azurite.test"},
      resourceManager: $url, microsoftGraphResourceId: $url,
      authentication: {loginEndpoint: $url, audiences: [$url], tenant: "common", identityProvider: "AAD"}}')"

  # No resolver knows that name, so a proxy leads it to Azurite. It refuses every other name.
  proxy=$(free_port)
  # shellcheck disable=SC2016
  start azurerm-proxy node -e '
    const [host, port, listen] = process.argv.slice(1);
    require("http").createServer((_, response) => response.writeHead(405).end()).on("connect", (request, client) => {
      client.on("error", () => {});
      if (request.url !== `${host}:443`) return client.end("HTTP/1.1 403 Forbidden\r\n\r\n");
      const server = require("net").connect(port, "127.0.0.1").on("error", () => client.destroy());
      client.write("HTTP/1.1 200 OK\r\n\r\n");
      client.pipe(server).pipe(client);
    }).listen(listen, "127.0.0.1");' $host "$port" "$proxy"
  await https --noproxy '' --proxy "http://127.0.0.1:$proxy" "https://$host/metadata/endpoints"

  exports ARM_ACCESS_KEY="$key" LAB_AZURE_SAS="$sas" LAB_AZURE_URL="https://$address/lab" \
    {HTTPS_PROXY,https_proxy}="http://127.0.0.1:$proxy" {NO_PROXY,no_proxy}=127.0.0.1,localhost
  settings <<END
backend "azurerm" {
  storage_account_name = "lab"
  container_name       = "states"
  key                  = "app.tfstate"
  metadata_host        = "$address/lab"
}
END
}

up_gcs() {
  start gcs fake-gcs-server -scheme http -host 127.0.0.1 -port "$port" -backend memory \
    -public-host "$address" -external-url "http://$address"
  await http "http://$address/storage/v1/b?project=lab" --json '{"name": "states"}'
  exports LAB_GCS_URL="http://$address"
  settings <<END
backend "gcs" {
  bucket                  = "states"
  prefix                  = "app"
  access_token            = "fake"
  storage_custom_endpoint = "http://$address/storage/v1/"
}
END
}

up_pg() {
  local as_lab url="postgres://lab:lab-password@$address/postgres?sslmode=verify-full&sslrootcert=$dir/ca.crt"
  unprivileged
  certificate
  echo lab-password >password
  "${as_lab[@]}" initdb -D data -U lab --pwfile password -A scram-sha-256 -E UTF8 --no-locale --no-sync >/dev/null
  start pg "${as_lab[@]}" postgres -D data -h 127.0.0.1 -p "$port" -k '' -F \
    -c ssl=on -c ssl_cert_file="$home/tls.crt" -c ssl_key_file="$home/tls.key" \
    -c shared_memory_type=mmap -c dynamic_shared_memory_type=mmap
  await psql "$url" -c 'select 1'
  exports PG_CONN_STR="$url"
  settings <<<'backend "pg" {}'
}

bucket() {
  await http -X PUT --aws-sigv4 aws:amz:us-east-1:s3 --user lab:lab-password \
    -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' "http://$address/states"
  exports AWS_ACCESS_KEY_ID=lab AWS_SECRET_ACCESS_KEY=lab-password AWS_EC2_METADATA_DISABLED=true LAB_S3_URL="http://$address"
  settings <<END
backend "s3" {
  bucket                      = "states"
  key                         = "app.tfstate"
  region                      = "us-east-1"
  endpoints                   = { s3 = "http://$address" }
  use_path_style              = true
  use_lockfile                = true
  skip_credentials_validation = true
  skip_requesting_account_id  = true
}
END
}

up_minio() {
  start minio env MINIO_ROOT_USER=lab MINIO_ROOT_PASSWORD=lab-password MINIO_UPDATE=off MINIO_BROWSER=off \
    minio server --quiet --address "$address" data
  bucket
}

up_seaweedfs() {
  local ports=() service
  for service in {master,volume,filer}.port{,.grpc} s3.port.grpc; do ports+=("-$service=$(free_port)"); done
  echo '{"identities": [{"name": "lab", "actions": ["Admin"],
    "credentials": [{"accessKey": "lab", "secretKey": "lab-password"}]}]}' >s3.json
  start seaweedfs weed server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 "${ports[@]}" -master.telemetry=false \
    -master.volumeSizeLimitMB=64 -volume.max=32 -s3 -s3.port="$port" -s3.port.iceberg=0 -s3.config=s3.json
  bucket
}

# encryption TYPE: encrypt states and plans with a key provider whose arguments are on the standard input.
encryption() {
  settings <<END
encryption {
  key_provider "$1" "lab" {
$(sed 's/^/    /')
  }
  method "aes_gcm" "lab" { keys = key_provider.$1.lab }
  state { method = method.aes_gcm.lab }
  plan { method = method.aes_gcm.lab }
}
END
}

up_vault() {
  start vault vault server -dev -dev-no-store-token -dev-root-token-id=lab -dev-listen-address="$address"
  await http -H 'X-Vault-Token: lab' "http://$address/v1/sys/mounts/transit" --json '{"type": "transit"}'
  http -H 'X-Vault-Token: lab' "http://$address/v1/transit/keys/state" --json '{}' >/dev/null
  exports {BAO,VAULT}_ADDR="http://$address" {BAO,VAULT}_TOKEN=lab
  encryption openbao <<<'key_name = "state"'
}

up_kms() {
  local key
  kms() {
    http --aws-sigv4 aws:amz:us-east-1:kms --user lab:lab-password -H "X-Amz-Target: TrentService.$1" \
      -H 'Content-Type: application/x-amz-json-1.1' -d "$2" "http://$address/"
  }
  start kms moto_server -H 127.0.0.1 -p "$port"
  await kms ListKeys '{}'
  key=$(kms CreateKey '{}' | jq -r .KeyMetadata.KeyId)
  kms CreateAlias '{"AliasName": "alias/state", "TargetKeyId": "'"$key"'"}' >/dev/null
  exports AWS_ACCESS_KEY_ID=lab AWS_SECRET_ACCESS_KEY=lab-password AWS_EC2_METADATA_DISABLED=true \
    AWS_ENDPOINT_URL_{KMS,STS,IAM}="http://$address"
  encryption aws_kms <<END
kms_key_id = "alias/state"
key_spec   = "AES_256"
region     = "us-east-1"
END
}

up_oci() {
  local target provider
  certificate
  cat >registry.yml <<END
version: 0.1
storage: { filesystem: { rootdirectory: "$home/data" } }
http: { addr: "$address", tls: { certificate: tls.crt, key: tls.key } }
END
  start oci docker-registry serve registry.yml
  await https "https://$address/v2/"

  # Both print the descriptor of what they have stored.
  describe() { # FILE MEDIA_TYPE
    jq -n --arg digest "sha256:$(sha256sum <"$1" | cut -c-64)" --argjson size "$(wc -c <"$1")" --arg mediaType "$2" '$ARGS.named'
  }
  blob() { # REPOSITORY FILE MEDIA_TYPE
    local upload descriptor
    descriptor=$(describe "$2" "$3")
    upload=$(https -X POST -w '%header{location}' "https://$address/v2/$1/blobs/uploads/")
    https -T "$2" "$upload&digest=$(jq -r .digest <<<"$descriptor")"
    echo "$descriptor"
  }
  manifest() { # REPOSITORY TAG manifest|index ARTIFACT_TYPE MEMBERS
    local type=application/vnd.oci.image.$3.v1+json artifact=application/vnd.opentofu.$4
    jq --arg mediaType "$type" --arg artifactType "$artifact" '{schemaVersion: 2} + $ARGS.named + .' <<<"$5" >manifest.json
    https -T manifest.json -H "Content-Type: $type" "https://$address/v2/$1/manifests/$2"
    describe manifest.json "$type" | jq --arg artifactType "$artifact" '. + $ARGS.named'
  }
  package() { # REPOSITORY TAG ARTIFACT_TYPE FILE
    python3 -m zipfile -c package.zip "$4"
    printf '{}' >empty.json
    manifest "$1" "$2" manifest "$3" "{\"config\": $(blob "$1" empty.json application/vnd.oci.empty.v1+json),
      \"layers\": [$(blob "$1" package.zip archive/zip)]}"
  }

  echo 'output "greeting" { value = "hello" }' >main.tf
  package modules/hello 1.0.0 modulepkg main.tf >/dev/null
  printf 'module "hello" {\n  source = "oci://%s/modules/hello?tag=1.0.0"\n}\n' "$address" >lab.tf

  # The provider is `null`, from the mirror of the lab.
  provider=$(compgen -G "$(dirname "${TF_CLI_CONFIG_FILE:?name the tofurc of the lab}")/mirror/*/hashicorp/null/*/linux_amd64/*" | tail -n 1)
  target=$(package providers/hashicorp/null linux_amd64 provider-target "$provider")
  manifest providers/hashicorp/null "${provider##*_v}" index provider \
    "$(jq '{manifests: [. + {platform: {os: "linux", architecture: "amd64"}}]}' <<<"$target")" >/dev/null
  cat >tofurc <<END
provider_installation {
  oci_mirror {
    repository_template = "$address/providers/\${namespace}/\${type}"
    include             = ["registry.opentofu.org/*/*"]
  }
}
END
  exports LAB_OCI_CONFIG="$home/tofurc" LAB_OCI_ADDRESS="$address"
}

up_sshd() {
  local as_lab
  unprivileged
  ssh-keygen -q -t ed25519 -N '' -C '' -f host_key
  ssh-keygen -q -t ed25519 -N '' -C '' -f user_key
  cat >sshd_config <<END
ListenAddress $address
HostKey "$home/host_key"
AuthorizedKeysFile "$home/user_key.pub"
AuthenticationMethods publickey
PermitOpen $address
PidFile none
StrictModes no
Subsystem sftp internal-sftp
SetEnv "PATH=$(dirname "$(realpath "$(type -P sshd)")"):/usr/bin:/bin"
END
  start sshd "${as_lab[@]}" "$(realpath "$(type -P sshd)")" -D -e -f "$home/sshd_config"
  await grep -q listening "$dir/sshd.log"
  exports LAB_SSH_PORT="$port" LAB_SSH_KEY="$home/user_key" LAB_SSH_HOME="$home"
  cat >lab.tf <<END
locals {
  ssh = {
    host        = "127.0.0.1"
    port        = $port
    user        = "lab"
    private_key = file("$home/user_key")
    host_key    = trimspace(file("$home/host_key.pub"))
  }
}
END
}

up() {
  declare -F "up_$name" >/dev/null || die "there is no service '$name'"
  home=$dir/$name
  if running "$home/$name.pid"; then die "$name is already up in $dir"; fi
  [[ ! -e $home || -e $home/$name.pid ]] || die "$home is in the way"
  stop "$home"
  trap 'stop "$home"' EXIT
  mkdir "$home"
  cd "$home"
  port=$(free_port)
  address=127.0.0.1:$port
  "up_$name"
  trap - EXIT
  echo "$home/env"
}

# The data is disposable, so SIGKILL. PostgreSQL gets SIGQUIT, on which it ends its children and frees its shared memory.
stop() {
  local file pid
  for file in "$1"/*.pid; do
    running "$file" || continue
    read -r pid _ <"$file"
    kill -"$([[ $file == */pg.pid ]] && echo QUIT || echo KILL)" -- "-$pid" 2>/dev/null || kill -KILL "$pid" || true
    while running "$file"; do sleep 0.05; done
  done
  rm -rf "$1"
}

down() {
  local file
  for file in "$dir"/*/*.pid; do
    name=$(basename "$file" .pid)
    if declare -F "up_$name" >/dev/null; then stop "$dir/$name"; fi
  done
}

case ${1:-}:$# in
  up:3) mkdir -p -- "${!#}" ;;
  down:2) [[ -d $2 ]] || exit 0 ;;
  *) die "usage: services.sh up NAME DIR | down DIR" ;;
esac
dir=$(realpath -- "${!#}") name=$2
PATH=${TERRANE_LAB:?name the lab}/services/bin:$PATH
"$1"
