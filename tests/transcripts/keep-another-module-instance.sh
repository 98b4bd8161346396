# A module loses its count, and a moved block says that the third instance stays. The implied move of the first gives way.
#> apply -> 0
#> apply -> 0
#> {"kept":2}
mkdir m; printf 'variable "n" {}\nresource "terraform_data" "db" {\n input = var.n\n lifecycle { ignore_changes = all }\n}\noutput "n" { value = terraform_data.db.output }\n' >m/main.tf
printf 'module "m" {\n source = "./m"\n count = 3\n n = count.index\n}\n' >main.tf; init; up
printf 'module "m" {\n source = "./m"\n n = 9\n}\nmoved {\n from = module.m[2]\n to = module.m\n}\noutput "kept" { value = module.m.n }\n' >main.tf
up; outs
