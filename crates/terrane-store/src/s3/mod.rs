//! State in a bucket, as OpenTofu's `s3` backend keeps it.
//!
//! | Where | Holds |
//! |---|---|
//! | Object `KEY` | The last checkpoint. Other workspaces than the default one have `PREFIX/WORKSPACE/KEY`. |
//! | Object `KEY.journal` | What happened since the checkpoint. |
//! | Object `KEY.tflock` | The lock of `use_lockfile`. |
//! | Item `BUCKET/KEY` | The lock of `dynamodb_table`. |
//! | Item `BUCKET/KEY-md5` | The digest of the checkpoint, without which OpenTofu refuses it. |

mod account;
mod aws;
mod bucket;
mod chain;
mod credentials;
mod profiles;
mod table;

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use md5::{Digest, Md5};
use terrane_model::StoreError;
use terrane_model::value::{Type, Value};

use self::account::Account;
pub(crate) use self::account::SecretsManager;
use self::bucket::{Bucket, Headers, LockFile};
use self::credentials::Identity;
use self::table::{Entry, Table};
use crate::remote::lease::{self, Slot};
use crate::remote::{self, Blob, Fault, Guard, Item, Medium, Retries};
use crate::settings::{Given, object};
use crate::{Backend, DEFAULT_WORKSPACE, LockRequest, Workspaces};

/// The digest that the table had when terrane wrote the state. If it still has it, terrane died between the two.
const PREVIOUS_DIGEST: &str = "x-amz-meta-terrane-previous-digest";

pub(crate) fn schema() -> Type {
    let (texts, pairs) = (Type::set(Type::String), Type::map(Type::String));
    let role = object([
        (Type::String, "role_arn duration external_id policy session_name"),
        (texts.clone(), "policy_arns transitive_tag_keys"),
        (pairs.clone(), "tags"),
    ]);
    let web_identity = object([
        (Type::String, "role_arn duration policy session_name web_identity_token web_identity_token_file"),
        (texts.clone(), "policy_arns"),
    ]);
    object([
        (Type::String, "bucket key region workspace_key_prefix dynamodb_table acl kms_key_id sse_customer_key"),
        (Type::String, "endpoint dynamodb_endpoint iam_endpoint sts_endpoint sts_region retry_mode custom_ca_bundle"),
        (Type::String, "access_key secret_key token profile shared_credentials_file http_proxy https_proxy no_proxy"),
        (Type::String, "role_arn session_name external_id assume_role_policy"),
        (Type::String, "ec2_metadata_service_endpoint ec2_metadata_service_endpoint_mode"),
        (Type::Bool, "encrypt use_lockfile use_path_style force_path_style insecure skip_s3_checksum"),
        (Type::Bool, "use_dualstack_endpoint use_fips_endpoint skip_metadata_api_check"),
        // terrane makes none of these checks in the first place.
        (Type::Bool, "skip_credentials_validation skip_region_validation skip_requesting_account_id"),
        (Type::Number, "max_retries assume_role_duration_seconds"),
        (texts.clone(), "shared_credentials_files shared_config_files allowed_account_ids forbidden_account_ids"),
        (texts, "assume_role_policy_arns assume_role_transitive_tag_keys"),
        (pairs, "state_tags lock_tags assume_role_tags"),
        (object([(Type::String, "s3 iam sts dynamodb")]), "endpoints"),
        (role, "assume_role"),
        (web_identity, "assume_role_with_web_identity"),
    ])
}

pub(crate) async fn connect(given: Given<'_>) -> Result<Box<dyn Workspaces>, Fault> {
    given.required("bucket", &[])?;
    let key = given.required("key", &[])?;
    let prefix = given.get("workspace_key_prefix").and_then(Value::as_str).unwrap_or("env:");
    for (setting, path) in [("key", key), ("workspace_key_prefix", prefix)] {
        if path.starts_with('/') || path.ends_with('/') || path.split('/').any(|part| matches!(part, "." | "..")) {
            return Err(
                format!("{setting:?} cannot begin or end with a slash, or have \".\" or \"..\" as a part").into()
            );
        }
    }
    if !matches!(given.text("retry_mode", &[]), None | Some("standard" | "adaptive")) {
        return Err("\"retry_mode\" must be \"standard\" or \"adaptive\"".into());
    }

    let account = Account::of(given).await?;
    let (s3, identity) = (account.service("s3")?, account.identity()?);
    let bucket = Arc::new(Bucket::new(given, s3, Arc::clone(&identity))?);
    let table = match given.text("dynamodb_table", &[]) {
        Some(name) => Some(Arc::new(Table {
            name: name.into(),
            service: account.service("dynamodb")?,
            identity: Arc::clone(&identity),
        })),
        None => None,
    };
    identity.keys().await?;
    check_account(given, &identity).await?;
    Ok(Box::new(States {
        bucket,
        table,
        key: key.into(),
        prefix: if prefix.is_empty() { String::new() } else { format!("{prefix}/") },
        use_lockfile: given.flag("use_lockfile", &[])?,
        state_tags: bucket::tagging(given, "state_tags"),
        lock_tags: bucket::tagging(given, "lock_tags"),
    }))
}

async fn check_account(given: Given<'_>, identity: &Identity) -> Result<(), Fault> {
    given.either("allowed_account_ids", "forbidden_account_ids")?;
    let (allowed, forbidden) = (given.texts("allowed_account_ids"), given.texts("forbidden_account_ids"));
    if allowed.is_empty() && forbidden.is_empty() {
        return Ok(());
    }
    match identity.account().await?.as_str() {
        id if forbidden.contains(&id) => Err(format!("the account {id} is in \"forbidden_account_ids\"").into()),
        id if !forbidden.is_empty() || allowed.contains(&id) => Ok(()),
        id => Err(format!("the account {id} is not in \"allowed_account_ids\"").into()),
    }
}

struct States {
    bucket: Arc<Bucket>,
    table: Option<Arc<Table>>,
    key: String,
    /// Empty, or ends with a slash.
    prefix: String,
    use_lockfile: bool,
    state_tags: Headers,
    lock_tags: Headers,
}

impl States {
    fn workspace(&self, name: &str) -> Workspace {
        let key = match name {
            DEFAULT_WORKSPACE => self.key.clone(),
            // OpenTofu joins these as a path, which drops repeated slashes.
            _ => {
                let joined = format!("{}{name}/{}", self.prefix, self.key);
                joined.split('/').filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/")
            }
        };
        let path = format!("{}/{key}", self.bucket.name);
        let entry = |id, attribute| self.table.clone().map(|table| Entry { table, id, attribute });
        let mut slots: Vec<Arc<dyn Slot>> = Vec::new();
        if self.use_lockfile {
            let (bucket, tags) = (Arc::clone(&self.bucket), self.lock_tags.clone());
            slots.push(Arc::new(LockFile { bucket, key: format!("{key}.tflock"), tags }));
        }
        slots.extend(entry(path.clone(), "Info").map(|entry| Arc::new(entry) as _));
        Workspace {
            bucket: Arc::clone(&self.bucket),
            digest: entry(format!("{path}-md5"), "Digest"),
            conditional: self.use_lockfile,
            tags: self.state_tags.clone(),
            key,
            slots,
        }
    }
}

#[async_trait]
impl Workspaces for States {
    fn open(&self, name: &str) -> Box<dyn Backend> {
        remote::backend(self.workspace(name))
    }

    async fn names(&self) -> Result<BTreeSet<String>, StoreError> {
        let keys = match self.bucket.list(&self.prefix).await {
            // Policies from before there were workspaces do not allow the listing, so OpenTofu does without.
            Err(Fault::Denied(why)) if self.prefix == "env:/" && why.contains("AccessDenied") => Vec::new(),
            listed => listed.map_err(|cause| StoreError::Read {
                place: format!("s3://{}/{}", self.bucket.name, self.prefix),
                cause: cause.into(),
            })?,
        };
        let name = |key: &String| {
            let (name, _) = key.strip_prefix(&self.prefix)?.split_once('/')?;
            (name != DEFAULT_WORKSPACE && self.workspace(name).key == *key).then(|| name.to_owned())
        };
        Ok(keys.iter().filter_map(name).collect())
    }

    async fn delete(&self, name: &str) -> Result<(), StoreError> {
        let workspace = self.workspace(name);
        let deletion = async {
            match workspace.remove(Item::Journal).await {
                Ok(()) | Err(Fault::Denied(_)) => workspace.remove(Item::State).await,
                failed => failed,
            }
        };
        deletion.await.map_err(|cause| StoreError::Write { place: workspace.place(Item::State), cause: cause.into() })
    }
}

struct Workspace {
    bucket: Arc<Bucket>,
    key: String,
    slots: Vec<Arc<dyn Slot>>,
    digest: Option<Entry>,
    /// Not every imitation of S3 takes conditional writes, but one that can keep a lock file does.
    conditional: bool,
    tags: Headers,
}

fn digest_of(bytes: &[u8]) -> String {
    hex::encode(Md5::digest(bytes))
}

impl Workspace {
    fn key(&self, item: Item) -> String {
        if item == Item::State { self.key.clone() } else { format!("{}.journal", self.key) }
    }

    fn digest(&self, item: Item) -> Option<&Entry> {
        self.digest.as_ref().filter(|_| item == Item::State)
    }

    /// The inner error is that the digest says the object is not the last one written.
    async fn read(&self, item: Item) -> Result<Result<Blob, String>, Fault> {
        let answer = self.bucket.get(&self.key(item)).await?;
        let header = |name| answer.as_ref().and_then(|answer| answer.header(name)).map(String::from);
        let (version, previous) = (header("etag"), header(PREVIOUS_DIGEST));
        let mut blob = Blob { bytes: answer.map(|answer| answer.body).unwrap_or_default(), version, torn: false };
        let Some(entry) = self.digest(item) else { return Ok(Ok(blob)) };
        let (actual, recorded) = (digest_of(&blob.bytes), entry.get().await?.filter(|digest| !digest.is_empty()));
        blob.torn = recorded.as_ref().is_some_and(|recorded| *recorded != actual);
        if !blob.torn || recorded == previous {
            return Ok(Ok(blob));
        }
        Ok(Err(format!(
            "its MD5 digest is {actual}, but the item {} of the DynamoDB table {} has another; if the object is the \
             right state, delete that item",
            entry.id, entry.table.name
        )))
    }
}

#[async_trait]
impl Medium for Workspace {
    fn place(&self, item: Item) -> String {
        format!("s3://{}/{}", self.bucket.name, self.key(item))
    }

    async fn get(&self, item: Item) -> Result<Blob, Fault> {
        // A digest that differs may be about to be written. Requests have had their retries already.
        let attempt = || async {
            match self.read(item).await {
                Err(Fault::Passing(why)) => Err(Fault::Other(why)),
                read => read?.map_err(Fault::Passing),
            }
        };
        Retries::times(4).run(attempt).await
    }

    async fn put(
        &self,
        item: Item,
        bytes: &[u8],
        over: Option<&str>,
        _: Option<&str>,
    ) -> Result<Option<String>, Fault> {
        let mut headers = self.tags.clone();
        headers.extend(self.conditional.then(|| bucket::condition(over)));
        if let Some(entry) = self.digest(item) {
            headers.extend(entry.get().await?.map(|digest| (PREVIOUS_DIGEST, digest)));
        }
        let version = self.bucket.put(&self.key(item), bytes, headers).await?;
        if let Some(entry) = self.digest(item) {
            entry.set(&digest_of(bytes)).await?;
        }
        Ok(version)
    }

    async fn remove(&self, item: Item) -> Result<(), Fault> {
        if let Some(entry) = self.digest(item) {
            entry.delete().await?;
        }
        self.bucket.delete(&self.key(item)).await
    }

    async fn lock(&self, request: &LockRequest) -> Result<Vec<Box<dyn Guard>>, StoreError> {
        let path = format!("{}/{}", self.bucket.name, self.key);
        lease::take(self.slots.clone(), request, path, self.place(Item::State)).await
    }

    async fn force_unlock(&self, id: &str) -> Result<(), Fault> {
        lease::force(self.slots.clone(), id).await
    }
}
