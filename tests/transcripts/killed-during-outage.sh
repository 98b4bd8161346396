# Results that wait for a backend are on the disk meanwhile, so a kill loses none, and no file stays if the backend returns.
# A backend that never answers is given up in time.
#> down: the apply was killed
#> apply -> 1
#> says terrane state push errored-
#> state -> 0
#> list: terraform_data.first terraform_data.second
#> back: exit 0, files: 0
#> apply -> 1
#> says did not answer in time
#> errored.tfstate
serve 9100 "$STAND_INS/stores.py" 9100
# The first provisioner takes the backend away. The second ends once there is a spare copy, so its result comes later.
module() {
  mkdir "$1"; cd "$1" || exit
  cat >main.tf <<E
terraform {
  backend "s3" {
    bucket         = "plain"
    key            = "$1"
    use_path_style = true
    max_retries    = 0
    endpoints      = { s3 = "http://127.0.0.1:9100" }
  }
}
resource "terraform_data" "first" {
  provisioner "local-exec" { command = "until [ -e begun ]; do sleep 0.1; done; curl -s 127.0.0.1:9100/$2" }
}
resource "terraform_data" "second" {
  provisioner "local-exec" { command = "touch begun; until ls errored-*.tfstate; do sleep 0.1; done" }
}
E
  init
}
has_both() { jq -e '[.resources[].instances[] | select(.status == null)] | length == 2' errored-*.tfstate; }

module down down; "$T" apply -auto-approve >>"$LOG" 2>&1 & run=$!
await has_both; kill -9 $run; wait $run || echo "down: the apply was killed"; curl -s 127.0.0.1:9100/up
up; says 'terrane state push errored-'; t state push errored-*.tfstate; list; cd ..

module back down; "$T" apply -auto-approve >>"$LOG" 2>&1 & run=$!
await has_both; curl -s 127.0.0.1:9100/up; wait $run; echo "back: exit $?, files: $(find . -name 'errored*' | wc -l)"; cd ..

module silent silent; sed -i 's/until ls errored.*done/true/' main.tf
TERRANE_BACKEND_TIMEOUT=0 up; says 'did not answer in time'; ls errored*
