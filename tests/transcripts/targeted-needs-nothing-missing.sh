# A targeted run beside instances that do not exist yet is applied if it needs none of them, whatever it computes from
# values that only the apply finds out.
mkdir m; cat >m/main.tf <<'E'
variable "name" {}
variable "net" {}
resource "local_file" "key" {
  filename = "key-${var.name}"
  content  = "k"
}
resource "terraform_data" "net" { input = "10.${var.net}.0.0/24" }
resource "terraform_data" "host" {
  triggers_replace = cidrhost(terraform_data.net.output, 5)
  provisioner "local-exec" { command = "echo ${file(local_file.key.filename)} >>order.log" }
}
E
cat >main.tf <<'E'
variable "net" { default = 1 }
module "env" {
  source   = "./m"
  for_each = toset(["dev", "prod"])
  name     = each.key
  net      = var.net
}
resource "terraform_data" "web" {
  count = 2
  input = { ip = "10.0.${count.index}.1" }
}
locals { web = terraform_data.web }
resource "terraform_data" "user" {
  count = 2
  triggers_replace = [
    count.index == 0 ? local.web[0].id : local.web[count.index].id,
    element(local.web[*].id, count.index),
    lookup({ for at, it in local.web : at => it.id }, count.index),
    try(local.web[count.index].id, local.web[0].id),
    length(local.web),
    coalesce(local.web[count.index].id, local.web[0].id),
    lookup({ a = local.web[count.index].id }, "a", local.web[0].id),
  ]
  provisioner "local-exec" { command = "echo ${local.web[count.index].output.ip} >>order.log" }
}
E
init; up '-target=module.env["dev"]'; up -var net=2 '-target=module.env["dev"]'
up '-target=terraform_data.web[1]' '-target=terraform_data.user[1]'; list; order
