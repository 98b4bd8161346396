# What a provider said earlier is not believed once the program behind a launcher, or a file that it reads, has changed.
#> dev_overrides: null_resource, then time_static
#> filesystem_mirror: null_resource, then time_static
#> validate -> 0
#> validate -> 1
launcher=$PWD/m/registry.opentofu.org/acme/thing/1.0.0/linux_amd64; mkdir -p "$launcher"
printf '#!/bin/sh\nexec %s/build\n' "$PWD" >"$launcher/terraform-provider-thing"; chmod +x "$launcher"/*
printf 'terraform {\n required_providers {\n thing = { source = "acme/thing" }\n }\n}\n' >main.tf
last_type_of() {
  ln -sf "$TERRANE_TEST_MIRROR"/registry.opentofu.org/hashicorp/$1/*/*/terraform-provider-* build
  TF_CLI_CONFIG_FILE=$PWD/rc "$T" providers schema -json | jq -r '.provider_schemas[].resource_schemas | keys[-1]'
}
for method in "dev_overrides { \"acme/thing\" = \"$launcher\" }" "filesystem_mirror { path = \"$PWD/m\" }"; do
  printf 'provider_installation {\n %s\n}\n' "$method" >rc
  echo "${method%% *}: $(last_type_of null), then $(last_type_of time)"
done

mkdir google; cd google; echo '{}' >key.json
printf 'provider "google" { credentials = "key.json" }\nresource "google_pubsub_topic" "t" { name = "topic" }\n' >main.tf
t validate; rm key.json; t validate
