# What a targeted run could not finish for want of an instance that it leaves out is refused before any change: a
# replacement, and provisioners that name such an instance.
#> apply -> 0
#> apply -> 1
#> says Left out are: module.m\[1\].terraform_data.x
#> apply -> 1
#> says Left out are: terraform_data.node\[0\]
#> list: module.m[0].terraform_data.x terraform_data.base terraform_data.db
mkdir m; printf 'resource "terraform_data" "x" {}\noutput "id" { value = terraform_data.x.id }\n' >m/main.tf
cat >main.tf <<'EOF'
variable "n" { default = 1 }
module "m" {
  source = "./m"
  count  = var.n
}
resource "terraform_data" "base" { triggers_replace = var.n }
resource "terraform_data" "db" { triggers_replace = [module.m[*].id, split("-", terraform_data.base.id)[1]] }
resource "terraform_data" "node" {
  count = var.n > 1 ? 2 : 0
  provisioner "local-exec" { command = "echo ${terraform_data.node[0].id}" }
}
EOF
init; up
up -var n=2 '-target=module.m[0]' -target=terraform_data.db; says 'Left out are: module.m\[1\].terraform_data.x'
up -var n=2 '-target=terraform_data.node[1]'; says 'Left out are: terraform_data.node\[0\]'
list
