# Entries of ignore_changes, replace_triggered_by and depends_on that OpenTofu silently disregards do what they say.
cat >main.tf <<'E'
variable "v" { default = "a" }
resource "terraform_data" "map" { input = tomap({ k = var.v }) }
resource "terraform_data" "object" { input = { k = var.v } }
resource "terraform_data" "kept_by_attribute" {
  triggers_replace = tomap({ k = var.v })
  lifecycle { ignore_changes = [triggers_replace.k] }
}
resource "terraform_data" "kept_while_unknown" {
  triggers_replace = terraform_data.map.output
  lifecycle { ignore_changes = [triggers_replace] }
}
resource "terraform_data" "triggered" {
  lifecycle { replace_triggered_by = [terraform_data.object.input["k"]] }
}
module "m" {
  source = "./m"
  count  = 1
  v      = var.v
}
data "terraform_remote_state" "waits" {
  backend    = "local"
  config     = { path = "other.json" }
  depends_on = [module.m[0]]
}
E
mkdir m; printf 'variable "v" {}\nresource "terraform_data" "a" { input = var.v }\n' >m/main.tf
echo '{"version": 4, "serial": 1, "lineage": "l", "outputs": {}, "resources": []}' >other.json
up; plan -var v=b
#> apply -> 0
#> plan -> 0
#> data.terraform_remote_state.waits: read
#> module.m[0].terraform_data.a: update
#> terraform_data.map: update
#> terraform_data.object: update
#> terraform_data.triggered: delete, create

sed -i 's/object.input\["k"\]/object.inptu/' main.tf
t validate; says 'Did you mean "input"'
#> validate -> 1
#> says Did you mean "input"
