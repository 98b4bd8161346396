# A provider's new schema, for which a lowered version in the state stands in, marks no value that only looks like a secret.
cat >main.tf <<'X'
resource "random_string" "a" {
 length = 12
 keepers = { env = sensitive("prod"), label = "production" }
}
resource "terraform_data" "server" {
 lifecycle { replace_triggered_by = [random_string.a] }
}
X
init; up
jq '.resources[0].instances[0].schema_version = 1' terraform.tfstate >s && mv s terraform.tfstate
plan
