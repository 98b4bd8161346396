# The lock is held between rounds. A kill there, or within a later round, forgets nothing, and the next apply goes on.
#> plan -> 1
#> says lock
#> list: terraform_data.size
#> list: terraform_data.each[0] terraform_data.each[1] terraform_data.size
#> apply -> 0
#> order: +size +0 +1
#> OpenTofu finds no change
cat >main.tf <<'E'
resource "terraform_data" "size" {
  input = 2
  provisioner "local-exec" { command = "echo +size >>order.log" }
}
resource "terraform_data" "each" {
  count = terraform_data.size.output
  provisioner "local-exec" { command = "echo +${count.index} >>order.log" }
}
resource "terraform_data" "last" {
  depends_on = [terraform_data.each]
  provisioner "local-exec" { command = "test -e go || { touch began; while [ ! -e go ]; do sleep 0.1; done; }" }
}
E
mkfifo answers; "$T" apply <answers >asked 2>&1 & exec 3>answers
echo yes >&3; await bash -c 'test "$(grep -c "Enter a value" asked)" = 2'
t plan; says lock; kill -9 $!; wait; list
"$T" apply -auto-approve -parallelism=1 >>"$LOG" 2>&1 & await test -e began
kill -9 $!; wait; touch go; list | sed 's/ terraform_data.last//'
up; order; settled
