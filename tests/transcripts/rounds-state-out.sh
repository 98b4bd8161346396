# With -state-out, a later round goes on from what the earlier ones have written there.
#> apply -> 0
#> terraform_data.each[0] terraform_data.size
#> order: +size
#> no other state
cat >main.tf <<'E'
resource "terraform_data" "size" {
  input = 1
  provisioner "local-exec" { command = "echo +size >>order.log" }
}
resource "terraform_data" "each" { count = terraform_data.size.output }
E
up -state-out=new.tfstate; "$T" state list -state=new.tfstate | xargs; order; test -s terraform.tfstate || echo "no other state"
