use harness::process::{Running, assert_says};
use serde_json::{Value as Json, json};

use super::{check_fencing, check_locks, check_recovery, check_turns, check_workspaces};
use crate::moto::Moto;
use crate::support::backends::{APPLY, DEAD_ADDRESS, check_unreadable_states, kill, module};
use crate::support::http_backend::Server;
use crate::support::sandbox::Sandbox;

pub(super) const KEYS: &str = "access_key = \"testing\"\nsecret_key = \"testing\"\n";
pub(super) const FILE: &str = "use_lockfile = true\n";
const TABLE: &str = "dynamodb_table = \"locks\"\n";

/// moto with the bucket `states` and the table `locks`.
pub(crate) struct Aws(pub(crate) Moto);

impl Aws {
    pub(crate) fn start() -> Self {
        let aws = Self(Moto::start());
        aws.request("s3", "PUT", "states", &[], "");
        let table = json!({
            "BillingMode": "PAY_PER_REQUEST",
            "KeySchema": [{ "AttributeName": "LockID", "KeyType": "HASH" }],
            "AttributeDefinitions": [{ "AttributeName": "LockID", "AttributeType": "S" }],
        });
        aws.dynamo("CreateTable", table);
        aws
    }

    /// The head and the body of the answer. moto reads the service from the signature, which it does not check.
    pub(super) fn request(&self, service: &str, method: &str, path: &str, headers: &[&str], body: &str) -> String {
        let scratch = Sandbox::new();
        let mut curl =
            scratch.command("curl", &format!("-q --silent --include --fail -X {method} {}/{path}", self.0.url));
        let scope = format!("Credential=testing/20260101/us-east-1/{service}/aws4_request");
        curl.args(["-H", &format!("Authorization: AWS4-HMAC-SHA256 {scope}, SignedHeaders=host, Signature=0")]);
        curl.args(headers.iter().flat_map(|header| ["-H", header]));
        Running::of(curl.args(if body.is_empty() { vec![] } else { vec!["--data-binary", body] })).finish().succeeded()
    }

    fn dynamo(&self, action: &str, mut input: Json) -> String {
        input["TableName"] = json!("locks");
        let headers =
            [&*format!("X-Amz-Target: DynamoDB_20120810.{action}"), "Content-Type: application/x-amz-json-1.0"];
        self.request("dynamodb", "POST", "", &headers, &input.to_string())
    }

    fn object(&self) -> String {
        self.request("s3", "GET", "states/team/app.tfstate", &[], "")
    }

    pub(super) fn settings(&self, more: &[&str]) -> String {
        let url = &self.0.url;
        format!(
            "bucket = \"states\"\nkey = \"team/app.tfstate\"\nregion = \"us-east-1\"\nuse_path_style = true\n\
             skip_metadata_api_check = true\nendpoints = {{ s3 = {url:?}, dynamodb = {url:?}, sts = {url:?}, iam = {url:?} }}\n{}",
            more.concat()
        )
    }
}

fn between<'a>(text: &'a str, before: &str, after: &str) -> &'a str {
    text.split_once(before).unwrap().1.split_once(after).unwrap().0
}

#[test]
fn takes_turns_with_tofu() {
    let aws = Aws::start();
    let role = "assume_role = {\n role_arn = \"arn:aws:iam::123456789012:role/state\"\n duration = \"1h\"\n\
                transitive_tag_keys = [\"b\", \"a\"]\n tags = { a = \"1\", b = \"2\" }\n}\n";
    let more =
        "encrypt = true\nacl = \"private\"\nstate_tags = { team = \"a b\" }\nallowed_account_ids = [\"123456789012\"]";
    check_turns("s3", &aws.settings(&[KEYS, FILE, TABLE, role, more]));
    assert_says(&aws.object(), &["x-amz-server-side-encryption: AES256"]);
    assert_says(&aws.request("s3", "GET", "states/team/app.tfstate?tagging", &[], ""), &["<Value>a b</Value>"]);
    assert_says(&aws.request("s3", "GET", "states?list-type=2", &[], ""), &["<KeyCount>1</KeyCount>"]);
}

#[test]
fn shares_its_lock_file_with_tofu() {
    let aws = Aws::start();
    check_locks("s3", &aws.settings(&[KEYS, FILE]));
    check_fencing("s3", &aws.settings(&[KEYS, FILE]));
}

#[test]
fn shares_its_lock_table_with_tofu() {
    let aws = Aws::start();
    check_locks("s3", &aws.settings(&[KEYS, TABLE]));
    check_fencing("s3", &aws.settings(&[KEYS, TABLE]));
}

#[test]
fn shares_workspaces_with_tofu() {
    let aws = Aws::start();
    check_workspaces("s3", &aws.settings(&[KEYS, TABLE]));
}

#[test]
fn a_killed_run_is_recovered_and_both_its_locks_reclaimed() {
    let aws = Aws::start();
    check_recovery("s3", &aws.settings(&[KEYS, FILE, TABLE]));
}

#[test]
fn refuses_what_it_cannot_read_or_reach() {
    let aws = Aws::start();
    let settings = aws.settings(&[KEYS, FILE, "max_retries = 1\n"]);
    let put =
        |state: &str| _ = aws.request("s3", "PUT", "states/team/app.tfstate", &["Content-Type: text/plain"], state);
    check_unreadable_states("s3", &settings, put, || aws.object().split_once("\r\n\r\n").unwrap().1.into());

    for (settings, cause) in [
        (settings.replace("\"states\"", "\"absent\""), "NoSuchBucket"),
        (settings.replace(&aws.0.url, &format!("http://{DEAD_ADDRESS}")), "Connection refused"),
        (aws.settings(&[KEYS, "dynamodb_table = \"absent\""]), "DynamoDB table absent"),
        (aws.settings(&[KEYS, "forbidden_account_ids = [\"123456789012\"]"]), "forbidden_account_ids"),
        (aws.settings(&["profile = \"absent\""]), "no AWS profile named \"absent\""),
        (aws.settings(&[]), "no AWS credentials"),
        (aws.settings(&["buckett = \"x\""]), "no setting named \"buckett\""),
    ] {
        assert_says(&module("s3", &settings).fails(APPLY), &[cause]);
    }
}

#[test]
fn repairs_only_the_digest_that_its_own_crash_left_behind() {
    let aws = Aws::start();
    let sandbox = module("s3", &aws.settings(&[KEYS, TABLE]));
    sandbox.ok(APPLY);
    let set_digest = |digest: &str| {
        let item = json!({ "LockID": { "S": "states/team/app.tfstate-md5" }, "Digest": { "S": digest } });
        aws.dynamo("PutItem", json!({ "Item": item }));
    };
    set_digest(between(&aws.object(), "x-amz-meta-terrane-previous-digest: ", "\r"));
    sandbox.ok("plan -detailed-exitcode");
    sandbox.tofu("plan -detailed-exitcode").succeeded();

    set_digest("0123456789abcdef0123456789abcdef");
    assert_says(&sandbox.fails(APPLY), &["MD5 digest", "states/team/app.tfstate-md5"]);
}

/// From some point on, moto checks signatures and policies.
#[test]
fn signs_with_a_profiles_keys_and_does_without_a_journal_that_the_policy_forbids() {
    let aws = Aws::start();
    let iam =
        |action: &str| aws.request("iam", "POST", "", &[], &format!("Version=2010-05-08&UserName=me&Action={action}"));
    iam("CreateUser");
    let statements = json!([
        { "Effect": "Allow", "Action": "s3:*", "Resource": "*" },
        { "Effect": "Deny", "Action": "s3:*", "Resource": "arn:aws:s3:::states/team/app.tfstate.journal*" },
    ]);
    let policy = json!({ "Version": "2012-10-17", "Statement": statements });
    iam(&format!("PutUserPolicy&PolicyName=state&PolicyDocument={policy}"));
    let key = iam("CreateAccessKey");
    let (id, secret) = (between(&key, "<AccessKeyId>", "<"), between(&key, "<SecretAccessKey>", "<"));
    aws.request("s3", "POST", "moto-api/reset-auth", &["Content-Type: text/plain"], "0");

    let sandbox = module("s3", &aws.settings(&[FILE, "profile = \"team\""]));
    sandbox.write("../.aws/credentials", &format!("[team]\naws_access_key_id = {id}\naws_secret_access_key = wrong\n"));
    assert_says(&sandbox.fails(APPLY), &["SignatureDoesNotMatch"]);

    sandbox.write("../.aws/credentials", "");
    sandbox.write("../.aws/config", "[profile team]\r\ncredential_process = cat keys.json\r\n");
    sandbox.write("keys.json", &json!({ "Version": 1, "AccessKeyId": id, "SecretAccessKey": secret }).to_string());
    let ran = sandbox.run(APPLY);
    assert_says(&(ran.err.clone() + &ran.succeeded()), &["1 added", "The state has no journal"]);
    assert_eq!(sandbox.ok("output -raw word"), "first");
}

#[test]
fn assumes_roles_by_web_identity_and_by_profile() {
    let aws = Aws::start();
    let role = |account: &str| format!("role_arn = arn:aws:iam::{account}:role/state");
    let config = format!(
        "[profile web]\n{}\nweb_identity_token_file = token\n[profile next]\n{}\nsource_profile = web\n",
        role("111111111111"),
        role("222222222222")
    );
    for (profile, account) in [("web", "111111111111"), ("next", "222222222222")] {
        let sandbox = module("s3", &aws.settings(&[&format!("profile = {profile:?}\nallowed_account_ids = [\"0\"]")]));
        sandbox.write("../.aws/config", &config);
        sandbox.write("token", "a token\n");
        assert_says(&sandbox.fails("init"), &[&format!("the account {account} is not in")]);
    }
}

/// The endpoint's name does not resolve, so moto is reached only as the proxy.
#[test]
fn takes_a_containers_keys_and_names_the_bucket_in_the_host() {
    let (aws, agent) = (Aws::start(), Server::start());
    let keys =
        json!({ "AccessKeyId": "a", "SecretAccessKey": "b", "Token": "c", "Expiration": "2999-01-01T00:00:00Z" });
    agent.held.lock().state = keys.to_string();
    let settings = aws.settings(&[FILE, "encrypt = true\nkms_key_id = \"alias/state\"\n"]);
    let settings = settings.replace(&aws.0.url, "http://s3.invalid").replace("use_path_style = true", "");
    let sandbox = module("s3", &format!("{settings}http_proxy = {:?}", aws.0.url));
    let mut apply = sandbox.terrane(APPLY);
    apply.env("AWS_CONTAINER_CREDENTIALS_FULL_URI", &agent.url).env("AWS_CONTAINER_AUTHORIZATION_TOKEN", "pod");
    Running::of(&mut apply).finish().succeeded();
    assert_eq!(agent.held.lock().headers["authorization"], "pod");
    assert_says(&aws.object(), &["\"first\"", "x-amz-server-side-encryption-aws-kms-key-id: alias/state"]);
}

#[test]
fn the_journal_ends_as_the_key_does_and_is_no_workspace() {
    let aws = Aws::start();
    let sandbox = module("s3", &aws.settings(&[KEYS, FILE]));
    // The first workspace needs no `workspace new`, as in OpenTofu. Beside it, another name is a slip.
    let init = |name| Running::of(sandbox.terrane("init").env("TF_WORKSPACE", name)).finish();
    init("dev").succeeded();
    assert_says(&init("deev").failed(), &["does not exist"]);
    sandbox.ok("workspace select dev");
    sandbox.write("slow.tf", r#"resource "time_sleep" "slow" { create_duration = "1h" }"#);
    let mut running = sandbox.start(APPLY);
    running.wait_for("time_sleep.slow: Creating");
    let mut listing = String::new();
    while !listing.contains(".journal") {
        listing = aws.request("s3", "GET", "states?list-type=2", &[], "");
    }

    kill(running);

    assert_says(&listing, &["<Key>env:/dev/team/app.tfstate.journal.tfstate</Key>"]);
    assert_eq!(sandbox.tofu("workspace list").succeeded(), "  default\n* dev\n\n");
}

#[test]
fn a_remote_state_is_read_without_its_table_or_its_journal() {
    let aws = Aws::start();
    module("s3", &aws.settings(&[KEYS, TABLE])).ok(APPLY);
    aws.request("s3", "PUT", "states/team/app.tfstate.journal.tfstate", &["Content-Type: text/plain"], "damaged");
    let settings = aws.settings(&[KEYS, "dynamodb_table = \"out-of-reach\"\n"]);
    let reader = Sandbox::with(&format!(
        "data \"terraform_remote_state\" \"other\" {{\n backend = \"s3\"\n config = {{\n{settings}\n}}\n}}\n\
         output \"seen\" {{ value = data.terraform_remote_state.other.outputs.word }}"
    ));
    assert_says(&reader.ok(APPLY), &["seen = \"first\""]);
}
