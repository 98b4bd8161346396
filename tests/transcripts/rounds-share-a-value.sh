# An ephemeral resource or `uuid()` gives another value each time. What uses one is held for one round if it can be. If not,
# the rounds of one run share the value, also with an output, and a plan is not saved.
#> apply -> 0
#> says terraform_data.vault .to be created
#> 2 lines, 1 value
#> plan -> 1
#> says Both depend on ephemeral.random_password.it
#> apply -> 0
#> 2 lines, 1 value
#> apply -> 0
#> says terraform_data.vault .to be created
#> 2 lines, 1 value
#> plan -> 1
#> says Both depend on local.id
#> apply -> 0
#> 2 lines, 1 value
#> the output has it too
write() { # VALUE COUNT
  rm -f terraform.tfstate* values
  cat >main.tf <<E
ephemeral "random_password" "it" {
  length  = 12
  special = false
}
locals { id = uuid() }
output "id" { value = local.id }
locals { value = $1 }
resource "terraform_data" "size" { input = 1 }
resource "terraform_data" "vault" {
  input = 1
  provisioner "local-exec" { command = "echo \${local.value} >>values" }
}
resource "terraform_data" "database" {
  count = terraform_data.$2.output
  provisioner "local-exec" { command = "echo \${local.value} >>values" }
}
E
}
count() { echo "$(wc -l <values) lines, $(sort -u values | wc -l) value"; }
for source in ephemeral.random_password.it.result local.id; do
  write "$source" size; init; up; says 'terraform_data.vault .to be created'; count
  write "$source" vault; t plan -allow-deferral -out=p; says "Both depend on ${source%.result}"; up; count
done
grep -qx "$("$T" output -raw id)" values && echo "the output has it too"
