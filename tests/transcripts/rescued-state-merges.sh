# A rescued state is merged with a later write: it keeps what a newer tool recorded, for which jq stands in, and it drops
# a deleted object that no refresh would find gone, unless a new one uses it. A file that is damaged stops applies, and
# OpenTofu's says what it lacks.
#> apply -> 0
#> apply -> 1
#> apply -> 1
#> says errored.tfstate cannot be read
#> state -> 0
#> ["db","2",true,{"id":"x"}]
#> ["password",null,null,null]
#> ["user",null,null,null]
#> state -> 0
#> says terraform_data.db: the state has .*, which the file lacks
#> list: terraform_data.db terraform_data.new terraform_data.password[0] terraform_data.user[0]
serve 9100 "$STAND_INS/stores.py" 9100
state=127.0.0.1:9100/http/s
cat >main.tf <<E
terraform {
  backend "http" { address = "http://$state" }
}
variable "v" { default = 1 }
resource "terraform_data" "db" { input = var.v }
resource "terraform_data" "gone" { count = 2 - var.v }
resource "terraform_data" "password" { count = 2 - var.v }
E
init; up
curl -s 127.0.0.1:9100/readonly; up -var v=2; curl -s 127.0.0.1:9100/up; rm -f .terraform/*.journal
mv errored.tfstate whole; head -c 200 whole >errored.tfstate; up; says 'errored.tfstate cannot be read'; mv whole errored.tfstate

curl -s $state | jq '.serial += 1 | .resources[0].instances[0] += {skip_destroy: true, identity: {id: "x"}}
  | .resources += [.resources[1] | .name = "user" | .instances[0] |= (.attributes.id = "u" | .dependencies = ["terraform_data.password"])]' |
  curl -s --data-binary @- $state
t state push errored.tfstate
curl -s $state | jq -c '.resources[] | .name as $name | .instances[] | [$name, .attributes.input.value, .skip_destroy, .identity]'

curl -s $state | jq '.serial += 1 | .resources[0] |= (.name = "new" | .instances[0].attributes.id = "new")' >errored.tfstate
t state push errored.tfstate; says 'terraform_data.db: the state has .*, which the file lacks'; list
