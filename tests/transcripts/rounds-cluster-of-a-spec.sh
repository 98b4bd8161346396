# A Spec replaces what makes its cluster: here the file of a kubeconfig, which then leads to another server. Its objects
# wait, and are made anew there, also if another run does the second round.
#> apply -> 0
#> plan -> 1
#> says -allow-deferral
#> apply -> 0
#> says The cluster has been replaced
#> two: configmap/app
#> plan -> 0
#> plan -> 0
#> apply -> 0
#> says Not everything has been applied.*v1:ConfigMap:default:app
#> apply -> 0
#> one: configmap/app
#> plan -> 0
clusters one two
write() {
  jq -n --arg config "$(jq -c '.contexts[0].name = "main" | ."current-context" = "main"' ".$1.json")" --argjson app "$(object ConfigMap default/app)" '[
    {id: "hashicorp:local:local_file:cluster", type: "Terraform", attributes: {filename: "kubeconfig", content: $config},
     extensions: {provider: "registry.opentofu.org/hashicorp/local/2.9.0", resourceType: "local_file"}},
    {id: "v1:ConfigMap:default:app", type: "Kubernetes", attributes: $app, dependsOn: ["hashicorp:local:local_file:cluster"]}]' >spec.json
}
found() { echo "$1: $(kubectl --context "$1" get configmap app -o name)"; }
options=(-spec spec.json -kubeconfig kubeconfig)
write one; jq -j '.[0].attributes.content' spec.json >kubeconfig; up "${options[@]}"
write two; t plan -out=p "${options[@]}"; says -allow-deferral
up "${options[@]}"; says 'The cluster has been replaced'; found two; t plan -detailed-exitcode "${options[@]}"

k --context one delete configmap app
write one; t plan -out=p -allow-deferral "${options[@]}"; t apply -kubeconfig kubeconfig p; says 'Not everything has been applied.*v1:ConfigMap:default:app'
up "${options[@]}"; found one; t plan -detailed-exitcode "${options[@]}"
