# A program gets a part of a plan only if it has asked for one, and can then tell it from the whole.
#> plan -> 1
#> says -allow-deferral
#> apply -> 1
#> plan -> 1
#> plan -> 1
#> plan -> 2
#> {"complete":false}
#> ["instance_count_unknown","terraform_data.each[*]"]
#> ["deferred_prereq","terraform_data.last"]
#> apply -> 0
#> says Not everything has been applied.*terraform_data.each
#> does not say Apply complete
#> list: random_integer.n
#> plan -> 2
#> {"complete":true}
#> apply -> 0
#> says Apply complete
#> OpenTofu finds no change
#> destroy -> 0
#> plan -> 0
#> deferred_change deferred_change change_summary:false
#> apply -> 0
#> deferred_change deferred_change change_summary:false round_complete change_summary:null change_summary:null
cat >main.tf <<'E'
resource "random_integer" "n" {
  min = 2
  max = 2
}
resource "terraform_data" "each" { count = random_integer.n.result }
resource "terraform_data" "last" { input = terraform_data.each[0].id }
E
part() {
  t plan -allow-deferral -detailed-exitcode -out=p
  "$T" show -json p | jq -c '{complete}, (.deferred_changes[]? | [.reason, .resource_change.address])'
}
messages() {
  jq -r 'select(.type | test("deferred_change|round_complete|change_summary")) | .type + if .changes.operation and .type == "change_summary" then ":\(.changes.complete)" else "" end' log | xargs
}
init; t plan -out=p; says -allow-deferral; t apply p
t plan -json; t plan -json-into=messages
part; t apply p; says 'Not everything has been applied.*terraform_data.each'; says 'Apply complete'; list
part; t apply p; says 'Apply complete'; settled; down
t plan -json -allow-deferral; messages
up -json; messages
