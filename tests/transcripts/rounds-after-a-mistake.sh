# A provider's error may come of what is not known yet, or of a mistake. Nothing is deleted until that is clear.
#> apply -> 0
#> apply -> 1
#> does not say Round 1
#> configmap/settings
#> apply -> 0
#> plan -> 0
#> says which until then says "reading SSM Parameter .typo.
#> apply -> 1
#> list: terraform_data.build terraform_data.database
clusters one
manifest() {
  printf 'provider "kubernetes" { config_path = "%s" }\nresource "kubernetes_manifest" "%s" { manifest = %s }\n' \
    "$KUBECONFIG" "$1" "$(object "$2" default/settings)" >main.tf
}
manifest old ConfigMap; init; up
manifest new ConfigMapp; up; says 'Round 1'; kubectl get configmap settings -o name

mkdir aws; cd aws || exit; moto 'default_tags { tags = { build = terraform_data.build.id } }'
printf '%s\n' 'resource "terraform_data" "build" { triggers_replace = 1 }' 'resource "terraform_data" "database" {}' >main.tf; init; up
printf '%s\n' 'resource "terraform_data" "build" { triggers_replace = 2 }' 'data "aws_ssm_parameter" "it" { name = "typo" }' >main.tf
t plan; says 'which until then says "reading SSM Parameter .typo.'; up; list
