# A state from Terraform 0.11 can be looked at. It does not say whose providers it has, so a plan is refused.
#> list: module.m.null_resource.a[1]
#> {"vpc":"vpc-11"}
#> plan -> 1
#> says Invalid legacy provider address
cat >terraform.tfstate <<'EOF'
{"version": 3, "serial": 1, "lineage": "l", "modules": [
  {"path": ["root"], "outputs": {"vpc": {"type": "string", "value": "vpc-11"}}},
  {"path": ["root", "m"], "resources": {"null_resource.a.1": {"provider": "provider.null", "primary": {"id": "1"}}}}]}
EOF
: >main.tf; list; outs; t plan; says 'Invalid legacy provider address'
