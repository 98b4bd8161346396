# However a value gets from a missing instance to a change, the plan is refused, and the database that waits for that
# change is not deleted. OpenTofu deletes it, and then fails.
#> apply -> 0
#> 10 refused
#> apply -> 1
#> says Left out are: terraform_data.web\[1\]
#> list: terraform_data.db terraform_data.list terraform_data.web[0]
#> plan -> 1
#> says tls_cert_request.r depends on an instance
cat >main.tf <<'E'
variable "n" { default = 1 }
resource "terraform_data" "web" {
  count = var.n
  input = "10.0.${count.index}.0/24"
}
resource "terraform_data" "db" {
  triggers_replace = var.n
  depends_on       = [terraform_data.list]
}
locals {
  web   = terraform_data.web
  names = { a = 1 }
}
E
using() { echo "resource \"terraform_data\" \"list\" { input = $1 }" >list.tf; }
partial=(-var n=3 '-target=terraform_data.web[2]' -target=terraform_data.db)
using 'local.web[0].id'; init; up
refused=0
while read -r expression; do
  using "$expression"
  if ! quietly plan "${partial[@]}" && grep -q 'Configuration contains unknown value' log; then ((++refused)); else echo "$expression"; fi
done <<'E'
[for it in local.web : cidrhost(it.output, 1)]
[for it in local.web[1].output : it]
{ (local.web[1].id) = 1 }
local.names[local.web[1].id]
try(local.web[*].id, [])
can(local.web[*].id)
max(local.web[1].output...)
local.web[1].id == "" ? 1 : 2
concat(split(",", local.web[2].id), local.web[*].id)
"%{for it in local.web}${it.id}%{endfor}"
E
echo "$refused refused"
up "${partial[@]}"; says 'Left out are: terraform_data.web\[1\]'; list

cat >list.tf <<'E'
resource "terraform_data" "list" {}
resource "tls_cert_request" "r" {
  private_key_pem = local.web[2].id
  dynamic "subject" {
    for_each = local.web[1].output
    content { common_name = "x" }
  }
}
E
init; plan "${partial[@]}" -target=tls_cert_request.r; says 'tls_cert_request.r depends on an instance'
