# A rescued state is refused in another workspace, and still waits in its own. Pushed again after other work, it changes
# nothing.
#> apply -> 1
#> state -> 1
#> says in the workspace "prod"
#> says errored.tfstate
#> state -> 0
#> apply -> 0
#> state -> 0
#> says stored before
#> list: terraform_data.db terraform_data.later
serve 9100 "$STAND_INS/stores.py" 9100
export TERRANE_BACKEND_TIMEOUT=0
cat >main.tf <<'EOF'
terraform {
  backend "s3" {
    bucket         = "plain"
    key            = "s.tfstate"
    endpoints      = { s3 = "http://127.0.0.1:9100" }
    use_path_style = true
    max_retries    = 0
  }
}
resource "terraform_data" "db" {
  provisioner "local-exec" { command = "curl -s 127.0.0.1:9100/down" }
}
EOF
init; quietly workspace new prod; up; curl -s 127.0.0.1:9100/up
quietly workspace new dev; t state push errored.tfstate; says 'in the workspace "prod"'
export TF_WORKSPACE=prod; quietly plan; says errored.tfstate; t state push errored.tfstate
echo 'resource "terraform_data" "later" {}' >later.tf; up
t state push errored.tfstate; says 'stored before'; list
