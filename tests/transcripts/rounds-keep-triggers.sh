# A `replace_triggered_by` that fires while its object waits replaces it once, in a later round: also one of another run,
# or after a kill. It does not if the entry has been removed meanwhile.
#> apply -> 0
#> order: +server
#> apply -> 0
#> order: +server
#> plan -> 0
#> apply -> 0
#> plan -> 0
#> terraform_data.server[0]: delete, create
#> apply -> 0
#> order: +server
#> OpenTofu finds no change
#> apply -> 0
#> order: +server
#> plan -> 0
#> apply -> 0
#> plan -> 0
#> apply -> 0
#> reminders: 0
cat >main.tf <<'E'
variable "v" {}
resource "terraform_data" "image" { input = var.v }
resource "terraform_data" "other" {}
resource "terraform_data" "slow" {
  triggers_replace = terraform_data.image.output
  provisioner "local-exec" { command = "touch began; while [ -e hang ]; do sleep 0.1; done" }
}
resource "terraform_data" "server" {
  count = terraform_data.image.output > 0 ? 1 : 0
  lifecycle { replace_triggered_by = [terraform_data.image, terraform_data.other] }
  provisioner "local-exec" { command = "echo +server >>order.log" }
}
E
up -var v=1; order; up -var v=2; order
export TF_VAR_v=3; t plan -allow-deferral -out=p; t apply p; plan; t apply p; order; settled

export TF_VAR_v=4; rm began; touch hang; "$T" apply -auto-approve >>"$LOG" 2>&1 & await test -e began
kill -9 $!; wait; rm hang; up; order

export TF_VAR_v=5; t plan -allow-deferral -out=p; t apply p; sed -i 's/\[terraform_data.image, /[/' main.tf; plan; t apply p
echo "reminders: $(grep -c terrane:reminders terraform.tfstate)"
