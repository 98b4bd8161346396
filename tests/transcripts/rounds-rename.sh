# A file gets another key and keeps its name. Its create must not overtake its delete for the sake of a later round.
#> apply -> 0
#> apply -> 0
#> says Round 1 complete
#> OpenTofu finds no change
cat >main.tf <<'E'
variable "key" {}
resource "random_pet" "it" { keepers = { key = var.key } }
resource "local_file" "it" {
  for_each = toset([var.key])
  filename = "it.txt"
  content  = random_pet.it.id
}
resource "terraform_data" "each" { for_each = toset([random_pet.it.id]) }
E
init; up -var key=a; up -var key=b; says 'Round 1 complete'; settled -var key=b
