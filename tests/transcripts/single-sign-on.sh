# An SSO profile trades the cached token for credentials, and refreshes that of a session when it has expired.
serve 9100 "$STAND_INS/stores.py" 9100
serve 9101 "$STAND_INS/sso.py" 9101
unset AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY
export HOME=$PWD/home AWS_ENDPOINT_URL_SSO=http://127.0.0.1:9101 AWS_ENDPOINT_URL_SSO_OIDC=http://127.0.0.1:9101
mkdir -p home/.aws/sso/cache
cat >home/.aws/config <<'END'
[profile session]
sso_session = team
sso_account_id = 123456789012
sso_role_name = State+Admin
[sso-session team]
sso_start_url = https://team.invalid/start
sso_region = eu-west-1
[profile legacy]
sso_start_url = https://team.invalid/start
sso_region = eu-west-1
sso_account_id = 123456789012
sso_role_name = Reader
END
cat >main.tf <<'END'
terraform {
  backend "s3" {
    bucket                      = "plain"
    key                         = "s.tfstate"
    endpoints                   = { s3 = "http://127.0.0.1:9100" }
    use_path_style              = true
    skip_credentials_validation = true
    skip_requesting_account_id  = true
  }
}
END
# log_in PROFILE CACHE_KEY TOKEN SECONDS_LEFT REFRESH_TOKEN: caches a token as `aws sso login` does, and uses it.
log_in() {
  echo "== $*"
  file=home/.aws/sso/cache/$(printf %s "$2" | sha1sum | cut -c-40).json
  jq -n --arg token "$3" --argjson left "$4" --arg refresh "$5" '{accessToken: $token, expiresAt: (now + $left | todate),
    refreshToken: $refresh, clientId: "id", clientSecret: "hush", registrationExpiresAt: "2999-01-01T00:00:00Z"}' >"$file"
  chmod 600 "$file"
  : >sso.log
  t init -reconfigure -backend-config="profile=$1"
  uniq sso.log
  jq -cS '.expiresAt |= (fromdate > now)' "$file"
  stat -c %a "$file"
  says 'hush|revoked'
}
log_in session team valid 3600 first
log_in session team valid 120 first
log_in session team old -60 first
log_in session team old -60 revoked
log_in session team revoked 3600 first
log_in legacy https://team.invalid/start valid 3600 first
log_in legacy https://team.invalid/start old -60 first
echo '"hush"' >"$file"; t init -reconfigure -backend-config=profile=legacy; says hush
rm "$file"; t init -reconfigure -backend-config=profile=legacy
