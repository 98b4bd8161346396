# What a protected object depends on is not replaced while that object waits: its own fate would show too late.
#> apply -> 0
#> apply -> 1
#> says terraform_data.database.0. has lifecycle.prevent_destroy set, and depends on terraform_data.network
#> the same state
#> apply -> 0
cat >main.tf <<'E'
variable "zone" {}
variable "protect" { default = true }
resource "terraform_data" "network" {
  triggers_replace = var.zone
  input            = 1
}
resource "terraform_data" "database" {
  count            = terraform_data.network.output
  triggers_replace = terraform_data.network.id
  lifecycle { prevent_destroy = var.protect }
}
E
up -var zone=a; cp terraform.tfstate before
up -var zone=b; says 'terraform_data.database.0. has lifecycle.prevent_destroy set, and depends on terraform_data.network'
cmp before terraform.tfstate && echo "the same state"; up -var zone=b -var protect=false
