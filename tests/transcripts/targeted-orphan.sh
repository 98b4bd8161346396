# A targeted object without a block brings in what its module's call needs, even if the refresh finds the object gone.
#> apply -> 0
#> apply -> 0
#> says 1 changed
mkdir m; printf 'resource "local_file" "f" {\n filename = "f"\n content = "f"\n}\n' >m/main.tf
cat >main.tf <<'EOF'
variable "v" { default = 1 }
resource "terraform_data" "base" { input = var.v }
module "m" {
  source     = "./m"
  depends_on = [terraform_data.base]
}
EOF
init; up; rm f; : >m/main.tf
up -var v=2 -target=module.m.local_file.f; says '1 changed'
