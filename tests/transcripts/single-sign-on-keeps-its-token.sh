# What is set for a store outside AWS neither redirects an SSO token nor exposes it. The proxy refuses every connection.
#> init -> 1
#> says https://portal.sso.eu-west-1.amazonaws.com
#> init -> 1
#> says https://portal.sso.us-iso-east-1.c2s.ic.gov
#> init -> 1
#> says https://oidc.eu-west-1.amazonaws.com
#> init -> 1
#> says 400 Bad Request invalid_grant
#> init -> 1
#> says invalid peer certificate
openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=store -keyout key.pem -out certificate.pem
serve 9100 "$STAND_INS/stores.py" 9100 certificate.pem key.pem
serve 9101 "$STAND_INS/sso.py" 9101
export HOME=$PWD AWS_ENDPOINT_URL=http://127.0.0.1:9101 HTTPS_PROXY=http://127.0.0.1:9 NO_PROXY=127.0.0.1
mkdir -p .aws/sso/cache
cat >main.tf <<'END'
terraform {
  backend "s3" {
    bucket   = "plain"
    key      = "s.tfstate"
    profile  = "team"
    insecure = true
  }
}
END
# log_in REGION SECONDS_LEFT
log_in() {
  printf '%s\n' '[profile team]' 'sso_session = team' 'sso_account_id = 1' 'sso_role_name = Reader' \
    '[sso-session team]' 'sso_start_url = https://team.invalid' "sso_region = $1" >.aws/config
  jq -n --argjson left "$2" '{accessToken: "valid", expiresAt: (now + $left | todate), refreshToken: "revoked",
    clientId: "id", clientSecret: "hush"}' >".aws/sso/cache/$(printf team | sha1sum | cut -c-40).json"
  t init
}
log_in eu-west-1 3600; says https://portal.sso.eu-west-1.amazonaws.com
log_in us-iso-east-1 3600; says https://portal.sso.us-iso-east-1.c2s.ic.gov
log_in eu-west-1 -60; says https://oidc.eu-west-1.amazonaws.com
AWS_ENDPOINT_URL_SSO_OIDC=http://127.0.0.1:9101 log_in eu-west-1 -60; says '400 Bad Request invalid_grant'
AWS_ENDPOINT_URL_SSO=https://127.0.0.1:9100 log_in eu-west-1 3600; says 'invalid peer certificate'
