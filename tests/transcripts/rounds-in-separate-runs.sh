# Saved plans could never get past an object that changes in every plan, and say so. They do get past one that only comes
# before the object which they need. A `-replace` is not remembered, and the plan says that.
#> complete: false
#> plan -> 1
#> says terraform_data.build changes in every plan, so no later plan knows terraform_data.build.output
#> apply -> 0
#> complete: false
#> complete: true
#> list: terraform_data.build terraform_data.each[0] terraform_data.each[1] terraform_data.size
#> plan -> 0
#> says terraform_data.each.0. waits for a later round
write() {
  cat >main.tf <<E
variable "n" { default = 2 }
resource "terraform_data" "build" {
  triggers_replace = timestamp()
  input            = 1
}
resource "terraform_data" "each" { count = terraform_data.$1.output }
E
}
round() { quietly plan -allow-deferral -out=p; echo "complete: $("$T" show -json p | jq .complete)"; quietly apply p || echo "apply failed"; }
write build; round; t plan -allow-deferral -out=p; says 'terraform_data.build changes in every plan, so no later plan knows terraform_data.build.output'; up
write size; printf 'resource "terraform_data" "size" {\n input = var.n\n depends_on = [terraform_data.build]\n}\n' >>main.tf
round; round; list
t plan -allow-deferral -out=p -var n=3 -replace='terraform_data.each[0]'; says 'terraform_data.each.0. waits for a later round'
