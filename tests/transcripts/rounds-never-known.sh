# A value that no round can make known is an error that names it. Nothing is changed for it, and nothing lost.
#> apply -> 0
#> apply -> 1
#> says No round can make .*uuid.* known
#> list: terraform_data.each["a"]
#> apply -> 1
#> says No round can make .*timestamp.* known
#> list: terraform_data.each["a"] terraform_data.other
write() { printf 'resource "terraform_data" "each" { for_each = toset([%s]) }\n' "$1" >main.tf; }
write '"a"'; up
other='resource "terraform_data" "other" {}'
write 'uuid()'; echo "$other" >>main.tf; up; says 'No round can make .*uuid.* known'; list
write 'terraform_data.other.id, timestamp()'; echo "$other" >>main.tf; up; says 'No round can make .*timestamp.* known'; list
