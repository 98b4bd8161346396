#!/usr/bin/env bash
# Walks gke.tf, or examples/gke, through its life against gke_api.py and checks each step.
# Usage: scripts/offline tests/gke/check.sh ENGINE        It needs jq and the google provider.
#        scripts/offline tests/gke/check.sh EXAMPLE sdk
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
engine=$(realpath "$(command -v "${1:?usage: check.sh ENGINE}")")
scratch=$(mktemp -d)
cd "$scratch"

exec 3< <(exec python3 "$here/gke_api.py" --log requests.jsonl)
server=$!
trap 'kill $server; rm -rf "$scratch"' EXIT
read -r api <&3
export TF_VAR_api=$api

run() { "$engine" "$@" >last.log 2>&1 || { cat last.log; echo "FAILED: $*"; exit 1; }; }
same() { [ "$2" = "$3" ] && echo "ok: $1" || { echo "FAILED: $1: wanted $2, got $3"; exit 1; }; }
output() { jq -c ".outputs.$1.value" terraform.tfstate; }
# Applies, then compares the planned actions (sorted by resource name) with $2.
step() {
  run "$apply" -auto-approve -json
  same "$1" "$2" "$(jq -rs 'map(select(.type == "planned_change" and .change.action != "read").change
    | "\(.resource.resource_name):\(.action)") | sort | join(" ")' last.log)"
}
settled() { run "$plan" -detailed-exitcode -no-color; echo "ok: empty plan"; }

if [ "${2:-}" = sdk ]; then
  plan=preview apply=up
  adopt() { export TF_VAR_adopt=true; }
else
  plan=plan apply=apply
  adopt() {
    cat >imports.tf <<'TF'
import {
  to = google_container_cluster.main
  id = "projects/demo-project/locations/us-central1-a/clusters/main"
}
import {
  to = google_container_node_pool.workers
  id = "demo-project/us-central1-a/main/workers"
}
TF
  }
  export HTTPS_PROXY=$api NO_PROXY= no_proxy=
  cp "$here/gke.tf" .
  run init
fi

step create "main:create workers:create"
same "cluster data source" '{"workers":2}' "$(output pool_sizes)"
same "engine versions" '"1.33.5-gke.200"' "$(output master_version)"
same "registry repository" '"eu.gcr.io/demo-project"' "$(output repository_url)"
same "registry image" '"gcr.io/demo-project/app:v1"' "$(output image_url)"
settled

export TF_VAR_node_count=5 TF_VAR_env=prod TF_VAR_machine_type=e2-standard-8
step "resize, relabel, new machine type" "main:update workers:update"
# The provider process caches pool sizes, so the state just written still has the old one.
run "$apply" -refresh-only -auto-approve
same "new size" '{"workers":5}' "$(output pool_sizes)"
settled

export TF_VAR_spot=true
step "replace the pool" "workers:replace"
export TF_VAR_description=second
step "replace the cluster" "main:replace workers:replace"

mv terraform.tfstate before-import.tfstate
adopt
step import "main:update workers:import"
rm -f imports.tf
unset TF_VAR_adopt
settled

run destroy -auto-approve
get='import sys, urllib.request as http
request = http.Request(sys.argv[1], headers={"Authorization": "Bearer x"})
print(http.build_opener(http.ProxyHandler({})).open(request).read().decode())'
same destroy '{"clusters": []}' "$(python3 -c "$get" "$api/v1/projects/demo-project/locations/-/clusters")"
same "unmodelled requests" 0 "$(jq -s 'map(select(.status == 501)) | length' requests.jsonl)"
jq -c 'select(.method != "GET" and .method != "CONNECT")' requests.jsonl | diff - "$here/expected-writes.jsonl"
echo "ok: the changing requests are those that tofu sends"
