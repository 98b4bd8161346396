# What an earlier round has finished is not done again: not a trigger that always differs, a `-replace` or a data source's read.
#> apply -> 0
#> order: read +always +named +each0 +last
#> apply -> 0
#> order: read +always +named +last
#> apply -> 0
#> order: +always +named +last
cat >main.tf <<'E'
data "external" "read" { program = ["sh", "-c", "test -e quiet || echo read >>order.log; echo {}"] }
resource "terraform_data" "always" {
  triggers_replace = [timestamp(), data.external.read.id]
  provisioner "local-exec" { command = "echo +always >>order.log" }
}
resource "terraform_data" "named" {
  depends_on = [terraform_data.always]
  provisioner "local-exec" { command = "echo +named >>order.log" }
}
resource "terraform_data" "each" {
  count = length(terraform_data.named.id) > 0 ? 1 : 0
  provisioner "local-exec" { command = "echo +each${count.index} >>order.log" }
}
resource "terraform_data" "last" {
  depends_on = [terraform_data.each]
  provisioner "local-exec" { command = "echo +last >>order.log" }
}
E
init; up; order
up -replace=terraform_data.named -replace=terraform_data.last; order
touch quiet; up -minimal-refresh -replace=terraform_data.named -replace=terraform_data.last; order
