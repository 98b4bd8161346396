# A waiting block keeps its objects, also across a move, and what they depend on stays until they have gone.
#> apply -> 0
#> plan -> 0
#> says Waiting for those, to keep the order: terraform_data.network.0. .to be destroyed
#> apply -> 0
#> order: +size
#> list: terraform_data.network[0] terraform_data.size terraform_data.vm[0] terraform_data.vm[1]
#> apply -> 0
#> order: -1 -network
#> list: terraform_data.host[0] terraform_data.size
#> OpenTofu finds no change
block() { printf 'resource "terraform_data" "%s" {\n %s\n provisioner "local-exec" {\n when = destroy\n command = "echo -%s >>order.log"\n }\n}\n' "$@"; }
{ block network 'count = 1' network; block vm $'count = 2\n depends_on = [terraform_data.network]' '${count.index}'; } >main.tf; up
{ block network 'count = 0' network; block host 'count = terraform_data.size.output' '${count.index}'; } >main.tf
cat >>main.tf <<'E'
resource "terraform_data" "size" {
  input = 1
  provisioner "local-exec" { command = "echo +size >>order.log" }
}
moved {
  from = terraform_data.vm
  to   = terraform_data.host
}
E
t plan -allow-deferral -out=p; says 'Waiting for those, to keep the order: terraform_data.network.0. .to be destroyed'
t apply p; order; list; up; order; list; settled
