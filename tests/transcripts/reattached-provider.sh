# A provider that a debugger or an acceptance test has started is refused by name, and not replaced by the released one.
#> apply -> 1
#> says TF_REATTACH_PROVIDERS
echo 'resource "null_resource" "a" {}' >main.tf
TF_REATTACH_PROVIDERS='{"hashicorp/null": {"Protocol": "grpc"}}' up; says TF_REATTACH_PROVIDERS
