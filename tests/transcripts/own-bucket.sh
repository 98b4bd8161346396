# A plan that deletes the bucket of its own state is refused, and one that deletes another bucket is not.
#> state -> 0
#> plan -> 1
#> says would delete its own state
#> plan -> 0
serve 9100 "$STAND_INS/stores.py" 9100
cat >main.tf <<'E'
terraform {
  backend "s3" {
    bucket         = "plain"
    key            = "s.tfstate"
    endpoints      = { s3 = "http://127.0.0.1:9100" }
    use_path_style = true
  }
}
provider "aws" {
  skip_credentials_validation = true
  skip_metadata_api_check     = true
  skip_requesting_account_id  = true
  endpoints { s3 = "http://127.0.0.1:9100" }
}
E
jq -n '{version: 4, lineage: "l", serial: 1, resources: [("plain", "other") | {
  mode: "managed", type: "aws_s3_bucket", name: ., provider: "provider[\"registry.opentofu.org/hashicorp/aws\"]",
  instances: [{attributes: {id: ., bucket: ., force_destroy: true}}]}]}' >given
init; t state push given
t plan -destroy -refresh=false; says "would delete its own state"
t plan -destroy -refresh=false -target=aws_s3_bucket.other
