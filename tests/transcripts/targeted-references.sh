# In a partial run or a refresh, a reference sees the objects that will exist afterwards: not the instances that are yet
# to be made, but those that are yet to be deleted. An output that rests on no resource stays as it is.
cat >main.tf <<'EOF'
variable "keys" { default = ["a", "b"] }
resource "local_file" "f" {
  for_each = toset(var.keys)
  filename = each.key
  content  = each.key
}
output "files" { value = join(",", values(local_file.f)[*].filename) }
output "keys" { value = var.keys }
EOF
init; up
up -var 'keys=["b","c","d"]' '-target=local_file.f["c"]'; outs
up -var 'keys=["b","c","d"]' '-exclude=local_file.f["d"]'; outs
rm b; up -var 'keys=["b","c","d"]' -refresh-only; outs
