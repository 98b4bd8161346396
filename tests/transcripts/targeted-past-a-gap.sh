# A stack grows from 2 to 4, and only the fourth instance is applied, so the third is unknown even after the apply.
# Outputs keep their values, where OpenTofu stores nulls. What needs the third is refused before the balancer is deleted,
# and what needs only the fourth is applied.
#> apply -> 0
#> apply -> 1
#> says Left out are: terraform_data.web\[2\]
#> list: terraform_data.balancer terraform_data.dns[0] terraform_data.dns[1] terraform_data.web[0] terraform_data.web[1]
#> apply -> 0
#> says Output not fully updated
#> {"csv":"web-0,web-1"}
#> {"names":["web-0","web-1"]}
#> apply -> 0
#> {"csv":"web-0,web-1,web-2,web-3"}
#> {"names":["web-0","web-1","web-2","web-3"]}
cat >main.tf <<'EOF'
variable "n" { default = 2 }
resource "terraform_data" "web" {
  count = var.n
  input = "web-${count.index}"
}
resource "terraform_data" "dns" {
  count = var.n
  input = "${terraform_data.web[count.index].output}.example"
}
locals { csv = join(",", terraform_data.web[*].output) }
resource "terraform_data" "balancer" { triggers_replace = local.csv }
output "csv" { value = local.csv }
output "names" { value = terraform_data.web[*].output }
EOF
up
up -var n=4 '-target=terraform_data.web[3]' -target=terraform_data.balancer; says 'Left out are: terraform_data.web\[2\]'; list
up -var n=4 '-target=terraform_data.web[3]' '-target=terraform_data.dns[3]'; says 'Output not fully updated'; outs
up -var n=4; outs
