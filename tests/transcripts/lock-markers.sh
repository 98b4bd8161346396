# dflook's actions read the holder of a lock from the lines after `Lock Info:`, and look for words about workspaces.
cat >main.tf <<'E'
resource "terraform_data" "a" {
  provisioner "local-exec" { command = "touch holding; until [ -e go ]; do sleep 0.05; done" }
}
E
"$T" apply -auto-approve >>"$LOG" & await test -e holding
t plan; sed -n '/Error acquiring the state lock/,$p' log | sed -n '/^Lock Info:/,$p' | grep -oE '^ +[A-Za-z]+:'
touch go; wait
t workspace new dev; t workspace new dev; grep -o 'already exists' log
