# Each round is shown and asked for. "No" keeps the earlier ones, and a stored output keeps its value while it waits.
#> plan -> 2
#> says This plan is not complete
#> says Waiting for random_integer.n.result .main.tf:6,44.: terraform_data.each... output.all
#> questions: 2, status: 1
#> says What the earlier rounds have done stays
#> list: random_integer.n
#> questions: 1, status: 0
#> {"all":2}
#> questions: 2, status: 1
#> list: random_integer.n terraform_data.each[0] terraform_data.each[1]
#> {"all":2}
#> questions: 2, status: 0
#> says left over from an earlier replacement
#> says Apply complete! Resources: 2 added, 0 changed, 1 destroyed
#> {"all":3}
#> OpenTofu finds no change
cat >main.tf <<'E'
variable "n" { default = 2 }
resource "random_integer" "n" {
  min = var.n
  max = var.n
}
resource "terraform_data" "each" { count = random_integer.n.result }
output "all" { value = length(terraform_data.each) }
E
answer() { printf '%s\n' "$@" | "$T" apply >log 2>&1; local code=$?; cat log >>"$LOG"; echo "questions: $(grep -c 'Enter a value' log), status: $code"; }
init; t plan -detailed-exitcode; says 'This plan is not complete'; says 'Waiting for random_integer.n.result .main.tf:6,44.: terraform_data.each... output.all'
answer yes no; says 'What the earlier rounds have done stays'; list
answer yes; outs
cp terraform.tfstate two
TF_VAR_n=1 answer yes no; "$T" state list | xargs echo list:; outs
cp two terraform.tfstate; export TF_VAR_n=3
answer yes yes; says 'left over from an earlier replacement'
says 'Apply complete! Resources: 2 added, 0 changed, 1 destroyed'; outs; settled
