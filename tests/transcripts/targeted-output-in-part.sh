# An output that names both a replaced object and a missing one gets the new value of the first, and nothing for the
# second. OpenTofu stores a null for it, as terrane does only in the middle of a list, where later elements would shift.
#> apply -> 0
#> {"by_key":{"a":"old"}}
#> {"in_order":["old"]}
#> apply -> 0
#> says Output not fully updated
#> {"by_key":{"a":"new"}}
#> {"in_order":["new"]}
#> apply -> 0
#> apply -> 0
#> {"by_key":{"a":"new","b":"b"}}
#> {"in_order":["new",null,"b"]}
mkdir m; cat >m/main.tf <<'E'
variable "name" {}
resource "terraform_data" "it" { input = var.name }
output "name" { value = terraform_data.it.output }
E
cat >main.tf <<'E'
variable "a" { default = "old" }
variable "more" {
  type    = map(string)
  default = {}
}
module "m" {
  source   = "./m"
  for_each = merge({ a = var.a, b = "b" }, var.more)
  name     = each.value
}
output "by_key" { value = { for key, it in module.m : key => it.name } }
output "in_order" { value = [for it in module.m : it.name] }
E
init; up '-target=module.m["a"]'; outs
up -var a=new '-target=module.m["a"]'; says 'Output not fully updated'; outs
up; up -var a=new -var 'more={ab="ab"}' '-target=module.m["a"]'; outs
