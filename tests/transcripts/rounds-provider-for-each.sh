# A provider's `for_each` may need a resource, which OpenTofu refuses. While its keys are not known, its objects stay.
#> plan -> 0
#> says Waiting for .*random_integer.n.*: random_pet.each
#> apply -> 0
#> list: random_integer.n random_pet.each["a"] random_pet.gone
#> plan -> 0
#> apply -> 0
#> says Round 1 complete
#> list: random_integer.n random_pet.each["a"]
#> the same pet
#> destroy -> 0
#> list:
cat >main.tf <<'E'
variable "n" { default = 7 }
resource "random_integer" "n" {
  min = var.n
  max = var.n
}
provider "random" {
  alias    = "each"
  for_each = toset(["a", tostring(random_integer.n.result)])
}
resource "random_pet" "each" {
  for_each = toset(["a"])
  provider = random.each[each.key]
}
output "pet" { value = random_pet.each["a"].id }
E
echo 'resource "random_pet" "gone" { provider = random.each["a"] }' >gone.tf
init; t plan; says 'Waiting for .*random_integer.n.*: random_pet.each'; up; list; t plan -detailed-exitcode
pet=$(outs); rm gone.tf; export TF_VAR_n=8
up; says 'Round 1 complete'; list; test "$pet" = "$(outs)" && echo "the same pet"; down; list
