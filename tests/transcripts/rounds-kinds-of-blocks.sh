# Keys that are not known, on a data source, an import and a module, and an `enabled`. All wait for one round.
#> plan -> 0
#> data.local_file.each[*] module.inner[*].terraform_data.it module.optional.terraform_data.it random_integer.imported[*]
#> apply -> 0
#> rounds: 1
#> list: data.local_file.each["7"] module.inner["7"].terraform_data.it module.optional.terraform_data.it random_integer.imported["7"] random_integer.n
#> {"imported":42}
#> {"read":"seven"}
#> OpenTofu finds no change
#> destroy -> 0
mkdir inner; echo 'resource "terraform_data" "it" {}' >inner/main.tf; printf seven >7.txt
cat >main.tf <<'E'
resource "random_integer" "n" {
  min = 7
  max = 7
}
locals { keys = toset([tostring(random_integer.n.result)]) }

data "local_file" "each" {
  for_each = local.keys
  filename = "${each.key}.txt"
}
import {
  for_each = local.keys
  to       = random_integer.imported[each.key]
  id       = "42,1,100"
}
resource "random_integer" "imported" {
  for_each = toset(["7"])
  min      = 1
  max      = 100
}
module "inner" {
  source   = "./inner"
  for_each = local.keys
}
module "optional" {
  source = "./inner"
  lifecycle { enabled = random_integer.n.result > 1 }
}
output "imported" { value = random_integer.imported["7"].result }
output "read" { value = data.local_file.each["7"].content }
E
init; t plan -allow-deferral -out=p; "$T" show -json p | jq -r '.deferred_changes[].resource_change.address' | sort | xargs -d '\n'
up; echo "rounds: $(grep -c '^Round . complete' log)"; list; outs; settled; down
