# One block has a definition and an object of that kind, as when it loops over a vendor's file. Only the object waits.
#> plan -> 0
#> kubernetes_manifest.all["object"]
#> apply -> 0
#> widget.example.com/first
#> OpenTofu finds no change
#> apply -> 1
#> says Gadget
#> records: 2
clusters one
write() {
  cat >main.tf <<E
provider "kubernetes" { config_path = "$KUBECONFIG" }
resource "kubernetes_manifest" "all" {
  manifest = jsondecode(each.value)
  for_each = {
    definition = jsonencode({
      apiVersion = "apiextensions.k8s.io/v1", kind = "CustomResourceDefinition", metadata = { name = "widgets.example.com" }
      spec = {
        group    = "example.com", scope = "Cluster", names = { plural = "widgets", kind = "Widget" }
        versions = [{ name = "v1", served = true, storage = true, schema = { openAPIV3Schema = { type = "object", properties = { size = { type = "integer" } } } } }]
      }
    })
    object = jsonencode({ apiVersion = "example.com/v1", kind = "$1", metadata = { name = "first" }, size = 1 })
  }
}
E
}
write Widget; init; t plan -allow-deferral -out=p; "$T" show -json p | jq -r '.deferred_changes[].resource_change.address'
up; kubectl get widgets -o name; settled
write Gadget; up; says Gadget; echo "records: $("$T" state list | wc -l)"
