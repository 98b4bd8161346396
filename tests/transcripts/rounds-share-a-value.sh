# An ephemeral resource or `uuid()` gives another value in each round. So what uses one is made in one round, or not at all.
#> apply -> 0
#> says terraform_data.vault .to be created
#> 2 lines, 1 value
#> apply -> 1
#> says Both use ephemeral.random_password.it
#> no state
#> apply -> 0
#> says terraform_data.vault .to be created
#> 2 lines, 1 value
#> apply -> 1
#> says Both use local.id
#> no state
write() { # VALUE COUNT
  rm -f terraform.tfstate* values
  cat >main.tf <<E
ephemeral "random_password" "it" {
  length  = 12
  special = false
}
locals { id = uuid() }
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
for source in ephemeral.random_password.it.result local.id; do
  write "$source" size; init; up; says 'terraform_data.vault .to be created'; echo "$(wc -l <values) lines, $(sort -u values | wc -l) value"
  write "$source" vault; up; says "Both use ${source%.result}"; test -s terraform.tfstate || echo "no state"
done
