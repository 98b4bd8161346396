#!/usr/bin/env bash
# Runs a case of tests/transcripts in the current directory, with the functions below at hand.
# Usage: T=PROGRAM LOG=FILE transcript.sh CASE.sh
ROOT=$(cd "$(dirname "$0")/../.." && pwd)
STAND_INS=$ROOT/tests/support/stand_ins

scrub() { sed -E 's/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/UUID/g; s/"[0-9]{16,19}"/"ID"/g'; }
# quietly COMMAND ARGS: leaves the output in the file `log`.
quietly() { "$T" "$@" >log 2>&1 </dev/null; local code=$?; cat log >>"$LOG"; return $code; }
# t COMMAND ARGS: prints the exit status.
t() { quietly "$@"; local code=$?; echo "$1 -> $code"; return $code; }
init() { quietly init -input=false "$@" || echo "init failed"; }
up() { t apply -auto-approve -input=false "$@"; }
down() { t destroy -auto-approve -input=false "$@"; }
# plan ARGS: saves a plan as `p`, and prints its actions.
plan() {
  t plan -input=false -out=p "$@" && "$T" show -json p |
    jq -r '.resource_changes[]? | select(.change.actions != ["no-op"]) | "\(.address): \(.change.actions | join(", "))"' | sort
}
list() { "$T" state list 2>&1 | sort | xargs -d '\n' echo list:; }
outs() { "$T" output -json | jq -cS 'to_entries[] | {(.key): .value.value}' | scrub; }
# settled: whether OpenTofu would change anything. It works in a copy.
settled() {
  local copy=$PWD.copy; rm -rf "$copy"; cp -a . "$copy"
  if (cd "$copy" && tofu init && tofu plan -detailed-exitcode "$@") >>"$LOG"; then echo "OpenTofu finds no change"; else echo "OpenTofu -> $?"; fi
}
order() { echo "order: $(xargs <order.log)"; rm -f order.log; }
# says PATTERN: whether the last command's output has it, whatever its line breaks.
says() { if tr -s '\n│ ' ' ' <log | grep -qiE -- "$1"; then echo "says $1"; else echo "does not say $1"; fi; }
# await COMMAND...: polls for up to two minutes.
await() { for _ in $(seq 600); do "$@" >/dev/null 2>&1 && return; sleep 0.2; done; echo "never: $*"; }
at_exit() { last_words="$*; ${last_words:-}"; trap 'eval "$last_words"' EXIT; }
# serve PORT COMMAND...: a server that ends with the case.
serve() { "${@:2}" >>"$LOG" 2>&1 & at_exit kill $!; await bash -c ": </dev/tcp/127.0.0.1/$1"; }
# moto [SETTING]: an AWS that ends with the case, and `provider.tf` for it.
moto() {
  local port; port=$("$ROOT/scripts/free-port"); serve "$port" moto_server -H 127.0.0.1 -p "$port"
  printf '%s\n' 'provider "aws" {' skip_{credentials_validation,requesting_account_id,metadata_api_check}' = true' "${1:-}" \
    'endpoints {' {ec2,ssm,sts}" = \"http://127.0.0.1:$port\"" '}' '}' >provider.tf
}
# clusters NAME...: API servers that end with the case. $KUBECONFIG has a context for each, and the first is current.
clusters() {
  local name file files=
  for name; do
    at_exit "$ROOT/scripts/cluster.sh" down "$PWD/.$name"
    file=$("$ROOT/scripts/cluster.sh" up "$PWD/.$name")
    kubectl --kubeconfig "$file" config view --flatten -o json |
      jq --arg n "$name" '(.clusters, .users, .contexts)[0].name = $n | .contexts[0].context = {cluster: $n, user: $n} | ."current-context" = $n' >".$name.json"
    files=$files:$PWD/.$name.json
  done
  KUBECONFIG=${files#:} kubectl config view --flatten >.kubeconfig
  export KUBECONFIG=$PWD/.kubeconfig KUBECACHEDIR=$PWD/.kubecache
}
# k ARGS: kubectl, for its effect alone.
k() { kubectl "$@" >>"$LOG" || echo "kubectl $1 failed"; }
# spec MANIFEST...: writes them as spec.json. An object depends on its Namespace, if that is among them.
spec() {
  printf '%s\n' "$@" | jq -s 'map({id: ([.apiVersion, .kind, .metadata.namespace // empty, .metadata.name] | join(":")), type: "Kubernetes", attributes: .})
    | map(.id) as $ids | map(.dependsOn = (["v1:Namespace:\(.attributes.metadata.namespace)"] | map(select(IN($ids[])))))' >spec.json
}
# object KIND [NAMESPACE/]NAME [FILTER]: a manifest of the core group, as jq's filter changes it.
object() {
  jq -nc --arg kind "$1" --arg path "$2" '($path / "/") as $p | {apiVersion: "v1", $kind, metadata: {name: $p[-1]}}
    | if $p[1] then .metadata.namespace = $p[0] else . end | '"${3:-.}"
}
# As 0.1.0 left a state: it does not say where its Kubernetes objects are, or who made them.
age_state() {
  jq --arg notes "$(base64 <"$ROOT/tests/stored/kubernetes-notes-1")" '(.resources[] | select(.type == "kubernetes_object")).instances[].private = $notes' terraform.tfstate >aged
  mv aged terraform.tfstate
}
export -f scrub quietly t init up down plan list outs settled order says await at_exit serve moto clusters k spec object age_state
export ROOT STAND_INS TF_CLI_ARGS=-no-color AWS_ACCESS_KEY_ID=testing AWS_SECRET_ACCESS_KEY=testing AWS_REGION=us-east-1

exec timeout 600 bash "$1" 2>>"$LOG"
