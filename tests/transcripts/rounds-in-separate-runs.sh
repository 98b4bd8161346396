# Saved plans get to the end although the awaited value comes from what changes in every plan. An edit between two is
# still applied, and the next apply begins anew. A `-replace` is not remembered, and the plan says so.
#> complete: false
#> complete: true
#> order: +build
#> list: data.external.tag terraform_data.build terraform_data.each[0]
#> complete: false
#> complete: false
#> complete: true
#> order: +build +build
#> list: data.external.tag terraform_data.build terraform_data.each[0] terraform_data.each[1]
#> objects: 4, reminders: 0
#> plan -> 0
#> says terraform_data.each.0. waits for a later round
cat >main.tf <<'E'
variable "n" { default = 1 }
data "external" "tag" { program = ["sh", "-c", "echo {} # ${timestamp()}"] }
resource "terraform_data" "build" {
  triggers_replace = [timestamp(), data.external.tag.id]
  input            = var.n
  provisioner "local-exec" { command = "echo +build >>order.log" }
}
resource "terraform_data" "each" { count = terraform_data.build.output }
E
round() { quietly plan -allow-deferral -out=p; echo "complete: $("$T" show -json p | jq .complete)"; quietly apply p || echo "apply failed"; }
init; round; round; order; list
round; export TF_VAR_n=2; round; round; order; list
echo "objects: $(jq '[.resources[].instances[]] | length' terraform.tfstate), reminders: $(grep -c terrane:reminders terraform.tfstate)"
t plan -allow-deferral -out=p -replace='terraform_data.each[0]'; says 'terraform_data.each.0. waits for a later round'
