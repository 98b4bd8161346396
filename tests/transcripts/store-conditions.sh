# A lock file has a heartbeat only where the server honours If-Match, and keeps a second run out everywhere.
#> plain: heartbeat true
#> says Error acquiring the state lock
#> ceph: heartbeat true
#> says Error acquiring the state lock
#> swift: heartbeat false
#> says Error acquiring the state lock
#> careless: heartbeat false
#> says Error acquiring the state lock
#> all ended well, and unlocked
serve 9100 "$STAND_INS/stores.py" 9100
runs=()
for bucket in plain ceph swift careless; do
  mkdir $bucket; cd $bucket
  cat >main.tf <<E
terraform {
  backend "s3" {
    bucket         = "$bucket"
    key            = "s.tfstate"
    endpoints      = { s3 = "http://127.0.0.1:9100" }
    use_path_style = true
    use_lockfile   = true
  }
}
resource "terraform_data" "a" {
  provisioner "local-exec" { command = "touch begun; while [ -e main.tf ] && [ ! -e ../go ]; do sleep 0.1; done" }
}
E
  "$T" apply -auto-approve >>"$LOG" 2>&1 & runs+=($!)
  await test -e begun
  curl -s 127.0.0.1:9100/$bucket/s.tfstate.tflock | jq -r --arg b $bucket '"\($b): heartbeat \(.Info | contains("heartbeat"))"'
  quietly plan; says "Error acquiring the state lock"
  cd ..
done
first=$(curl -s 127.0.0.1:9100/ceph/s.tfstate.tflock)
has_beaten() { [ "$(curl -s 127.0.0.1:9100/ceph/s.tfstate.tflock)" != "$first" ]; }
await has_beaten
touch go
for run in "${runs[@]}"; do wait "$run" || echo "a run failed"; done
curl -s 127.0.0.1:9100/{plain,ceph,swift,careless}/s.tfstate.tflock | grep -q ID || echo "all ended well, and unlocked"
