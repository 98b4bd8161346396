# A later round goes on from what the earlier ones have written to -state-out. The backup is the state from before the first.
# What one round has made, a later one does not delete because a count has looked at it.
#> apply -> 0
#> local_file.key[0] terraform_data.each[0] terraform_data.size
#> order: +size
#> no other state
#> apply -> 0
#> the backup is the state from before
cat >main.tf <<'E'
variable "n" { default = 1 }
resource "terraform_data" "size" {
  input = var.n
  provisioner "local-exec" { command = "echo +size >>order.log" }
}
resource "terraform_data" "each" { count = terraform_data.size.output }
resource "local_file" "key" {
  count    = fileexists("key.txt") ? 0 : 1
  filename = "key.txt"
  content  = "x"
}
E
init; up -state-out=new.tfstate; "$T" state list -state=new.tfstate | xargs; order; test -s terraform.tfstate || echo "no other state"
cp new.tfstate terraform.tfstate; up -var n=2; cmp new.tfstate terraform.tfstate.backup && echo "the backup is the state from before"
