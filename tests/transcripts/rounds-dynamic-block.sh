# The provider plans a `dynamic` block over an unknown as one block. When there turn out to be two, the next round plans
# it again, where OpenTofu reports an inconsistent final plan. A saved plan has no next round, and says so.
#> OpenTofu: inconsistent final plan
#> apply -> 0
#> says Round 1 complete
#> {"ports":[80,81]}
#> OpenTofu finds no change
#> destroy -> 0
#> plan -> 0
#> apply -> 1
#> says Another round is needed
#> list: random_shuffle.ports
moto
cat >main.tf <<'E'
resource "random_shuffle" "ports" { input = ["80", "81"] }
resource "aws_security_group" "it" {
  dynamic "ingress" {
    for_each = random_shuffle.ports.result
    content {
      from_port = ingress.value
      to_port   = ingress.value
      protocol  = "tcp"
      self      = true
    }
  }
}
output "ports" { value = [for port in sort(aws_security_group.it.ingress[*].to_port) : tonumber(port)] }
E
mkdir oracle; cp ./*.tf oracle
(cd oracle; tofu init >>"$LOG"; tofu apply -auto-approve 2>&1) | grep -om1 'inconsistent final plan' | sed 's/^/OpenTofu: /'; rm -r oracle
init; up; says 'Round 1 complete'; outs; settled; down
t plan -out=p; t apply p; says 'Another round is needed'; list
