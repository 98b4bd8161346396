# A subnet's replacement is created first, as a later round needs its id, and that fails: its addresses are taken.
# Nothing has been deleted for it, and the next apply of the same subnet deletes first.
#> apply -> 0
#> apply -> 1
#> says plan of the same object deletes the old one first
#> the same interface
#> plan -> 0
#> does not say An object is deleted before
#> apply -> 0
#> says An object is deleted before what depends on it
#> OpenTofu finds no change
moto
cat >main.tf <<'E'
variable "zone" { default = "us-east-1a" }
resource "aws_vpc" "it" { cidr_block = "10.0.0.0/16" }
resource "aws_subnet" "it" {
  vpc_id            = aws_vpc.it.id
  cidr_block        = "10.0.1.0/24"
  availability_zone = var.zone
}
resource "aws_network_interface" "server" { subnet_id = aws_subnet.it.id }
resource "terraform_data" "each" { for_each = toset([aws_subnet.it.id]) }
E
interface() { "$T" state show aws_network_interface.server; }
init; up; before=$(interface); export TF_VAR_zone=us-east-1b
up; says 'plan of the same object deletes the old one first'; test "$(interface)" = "$before" && echo "the same interface"
t plan -var zone=us-east-1c; says 'An object is deleted before'
up; says 'An object is deleted before what depends on it'; settled
