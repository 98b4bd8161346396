# A `replace_triggered_by` that fires while its object waits replaces it once, in a later round, even that of another run.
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
#> reminders: 0
cat >main.tf <<'E'
variable "v" {}
resource "terraform_data" "image" { input = var.v }
resource "terraform_data" "server" {
  count = terraform_data.image.output > 0 ? 1 : 0
  lifecycle { replace_triggered_by = [terraform_data.image] }
  provisioner "local-exec" { command = "echo +server >>order.log" }
}
E
up -var v=1; order; up -var v=2; order
export TF_VAR_v=3; t plan -allow-deferral -out=p; t apply p; plan; t apply p; order; settled
echo "reminders: $(grep -c terrane:replace terraform.tfstate)"
