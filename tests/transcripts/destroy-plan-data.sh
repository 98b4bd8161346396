# A policy finds the data sources in a destroy plan's prior state, and a destroy removes those that it selects.
printf prod >account.txt
cat >main.tf <<'E'
data "local_file" "account" { filename = "account.txt" }
resource "terraform_data" "db" { input = data.local_file.account.content }
resource "terraform_data" "other" { input = "account.txt" }
data "local_file" "after_other" { filename = terraform_data.other.output }
data "local_file" "alone" { filename = "account.txt" }
E
init; up; plan -destroy
"$T" show -json p | jq -r '.prior_state.values.root_module.resources[] | "\(.address) \(.values.content)"'
for target in terraform_data.db data.local_file.alone terraform_data.other; do down -target=$target; list; done
down; list
