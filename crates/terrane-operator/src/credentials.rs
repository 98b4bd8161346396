//! From a Provider's Secret to the variables that its cloud's Terraform provider reads.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use crate::Error;
use crate::api::{CredentialsSource, Provider, given};
use crate::execution::EnvValue;
use crate::manager::Reader;
use crate::settings::ForeignNamespace;

pub(crate) type Variables = BTreeMap<String, EnvValue>;

/// A field of the Secret's map, the variable that it becomes, and whether that is hidden in messages.
type Field = (&'static str, &'static str, fn(String) -> EnvValue);

const SHOWN: fn(String) -> EnvValue = EnvValue::Text;
const HIDDEN: fn(String) -> EnvValue = EnvValue::Secret;

/// The fields of a format, and the variable for the region. `custom` has neither.
fn format(name: &str) -> Option<(&'static [Field], Option<&'static str>)> {
    Some(match name {
        "alibaba" => (
            &[
                ("accessKeyID", "ALICLOUD_ACCESS_KEY", HIDDEN),
                ("accessKeySecret", "ALICLOUD_SECRET_KEY", HIDDEN),
                ("securityToken", "ALICLOUD_SECURITY_TOKEN", HIDDEN),
            ],
            Some("ALICLOUD_REGION"),
        ),
        "aws" => (
            &[
                ("awsAccessKeyID", "AWS_ACCESS_KEY_ID", HIDDEN),
                ("awsSecretAccessKey", "AWS_SECRET_ACCESS_KEY", HIDDEN),
                ("awsSessionToken", "AWS_SESSION_TOKEN", HIDDEN),
            ],
            Some("AWS_DEFAULT_REGION"),
        ),
        "azure" => (
            &[
                ("armClientID", "ARM_CLIENT_ID", SHOWN),
                ("armClientSecret", "ARM_CLIENT_SECRET", HIDDEN),
                ("armSubscriptionID", "ARM_SUBSCRIPTION_ID", SHOWN),
                ("armTenantID", "ARM_TENANT_ID", SHOWN),
            ],
            None,
        ),
        "baidu" => (
            &[("accessKey", "BAIDUCLOUD_ACCESS_KEY", HIDDEN), ("secretKey", "BAIDUCLOUD_SECRET_KEY", HIDDEN)],
            Some("BAIDUCLOUD_REGION"),
        ),
        "custom" => (&[], None),
        "ec" => (&[("ecApiKey", "EC_API_KEY", HIDDEN)], None),
        "gcp" => (
            &[("gcpCredentialsJSON", "GOOGLE_CREDENTIALS", HIDDEN), ("gcpProject", "GOOGLE_PROJECT", SHOWN)],
            Some("GOOGLE_REGION"),
        ),
        "huawei" => {
            (&[("accessKey", "HW_ACCESS_KEY", HIDDEN), ("secretKey", "HW_SECRET_KEY", HIDDEN)], Some("HW_REGION_NAME"))
        }
        "tencent" => (
            &[("secretID", "TENCENTCLOUD_SECRET_ID", HIDDEN), ("secretKey", "TENCENTCLOUD_SECRET_KEY", HIDDEN)],
            Some("TENCENTCLOUD_REGION"),
        ),
        "ucloud" => (
            &[
                ("publicKey", "UCLOUD_PUBLIC_KEY", HIDDEN),
                ("privateKey", "UCLOUD_PRIVATE_KEY", HIDDEN),
                ("projectID", "UCLOUD_PROJECT_ID", SHOWN),
            ],
            Some("UCLOUD_REGION"),
        ),
        "vsphere" => (
            &[
                ("vSphereUser", "VSPHERE_USER", SHOWN),
                ("vSpherePassword", "VSPHERE_PASSWORD", HIDDEN),
                ("vSphereServer", "VSPHERE_SERVER", SHOWN),
                ("vSphereAllowUnverifiedSSL", "VSPHERE_ALLOW_UNVERIFIED_SSL", SHOWN),
            ],
            None,
        ),
        _ => return None,
    })
}

/// Why a Provider gives no credentials. No message quotes one.
#[derive(Debug, thiserror::Error)]
pub(crate) enum CredentialsError {
    #[error("spec.credentials.secretRef is not set")]
    NoSecretRef,
    #[error("the credentials type is not supported: {0:?}")]
    UnsupportedSource(CredentialsSource),
    #[error(transparent)]
    ForeignNamespace(ForeignNamespace),
    #[error("the Secret {secret} does not exist")]
    NoSecret { secret: String },
    #[error("the Secret {secret} has no key {key:?}")]
    NoKey { secret: String, key: String },
    #[error("the key {key:?} of the Secret {secret} {cause}")]
    Malformed {
        secret: String,
        key: String,
        #[source]
        cause: NotYaml,
    },
    #[error("unsupported provider {0:?}")]
    UnsupportedProvider(String),
    #[error("the credentials have none of the fields for {provider}: {}", fields.join(", "))]
    NoFields { provider: String, fields: Vec<&'static str> },
}

/// It keeps only the line of the parser's error, whose message quotes the credentials.
#[derive(Debug, thiserror::Error)]
#[error("is not a YAML map of strings in UTF-8{}", line.map(|line| format!(" at line {line}")).unwrap_or_default())]
pub(crate) struct NotYaml {
    line: Option<u64>,
}

/// The variables of `provider` in `region`. The outer error is a failed request, and the inner one the user's mistake.
pub(crate) async fn resolve(
    reader: &Reader<'_>,
    provider: &Provider,
    region: &str,
) -> Result<Result<Variables, CredentialsError>, Error> {
    let credentials = &provider.spec.credentials;
    let own = provider.namespace().unwrap_or_default();
    let reference = match (credentials.source, &credentials.secret_ref) {
        (CredentialsSource::InjectedIdentity, _) => return Ok(variables(&provider.spec.provider, None, region)),
        (CredentialsSource::Secret, Some(reference)) => reference,
        (CredentialsSource::Secret, None) => return Ok(Err(CredentialsError::NoSecretRef)),
        (source, _) => return Ok(Err(CredentialsError::UnsupportedSource(source))),
    };
    let namespace = given(&reference.namespace).unwrap_or(&own);
    if let Err(why) = reader.operator.settings.may_refer("spec.credentials.secretRef", &own, namespace) {
        return Ok(Err(CredentialsError::ForeignNamespace(why)));
    }
    let secret = format!("{namespace}/{}", reference.name);
    let key = reference.key.clone();
    let Some(found) = reader.get::<Secret>(namespace, &reference.name).await? else {
        return Ok(Err(CredentialsError::NoSecret { secret }));
    };
    let Some(yaml) = found.data.as_ref().and_then(|data| data.get(&key)) else {
        return Ok(Err(CredentialsError::NoKey { secret, key }));
    };
    let fields = fields(&yaml.0).map_err(|cause| CredentialsError::Malformed { secret, key, cause });
    Ok(fields.and_then(|fields| variables(&provider.spec.provider, Some(fields), region)))
}

/// Reads the map of credentials. Numbers and booleans are taken as they are written.
fn fields(yaml: &[u8]) -> Result<BTreeMap<String, String>, NotYaml> {
    let fields: BTreeMap<String, Option<String>> =
        serde_saphyr::from_slice(yaml).map_err(|error| NotYaml { line: error.location().map(|place| place.line()) })?;
    Ok(fields.into_iter().map(|(name, text)| (name, text.unwrap_or_default())).collect())
}

/// The environment variables for the credentials of a `provider` format. Without `fields` there is only the region, and
/// the cloud's SDK finds the Pod's identity by itself.
fn variables(
    provider: &str,
    fields: Option<BTreeMap<String, String>>,
    region: &str,
) -> Result<Variables, CredentialsError> {
    let (wanted, region_variable) =
        format(provider).ok_or_else(|| CredentialsError::UnsupportedProvider(provider.into()))?;
    let mut variables = Variables::new();
    match fields {
        None if region.is_empty() => return Ok(variables),
        None => {}
        Some(fields) if provider == "custom" => variables.extend(fields.into_iter().map(|(k, v)| (k, HIDDEN(v)))),
        Some(fields) => {
            let find = |name: &str| {
                let matches = |key: &str| key == name || provider == "alibaba" && key.eq_ignore_ascii_case(name);
                fields.iter().find(|(key, _)| matches(key)).map(|(_, text)| text.clone())
            };
            // With every variable empty, a provider would fall back on whatever identity its machine has.
            if wanted.iter().all(|(name, ..)| find(name).is_none()) {
                let fields = wanted.iter().map(|(name, ..)| *name).collect();
                return Err(CredentialsError::NoFields { provider: provider.into(), fields });
            }
            variables
                .extend(wanted.iter().map(|(name, to, kind)| ((*to).into(), kind(find(name).unwrap_or_default()))));
        }
    }
    variables.extend(region_variable.map(|name| (name.into(), SHOWN(region.into()))));
    Ok(variables)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(provider: &str, yaml: &str) -> Result<String, String> {
        let fields = fields(yaml.as_bytes()).map_err(|error| error.to_string())?;
        let variables = variables(provider, Some(fields), "r").map_err(|error| error.to_string())?;
        let pairs = variables.iter().map(|(name, value)| format!("{name}={}", value.text().unwrap_or_default()));
        Ok(pairs.collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn each_format_gives_its_variables() {
        for (provider, yaml, expected) in [
            (
                "alibaba",
                "{accesskeyid: a, accessKeySecret: b}",
                "ALICLOUD_ACCESS_KEY=a ALICLOUD_REGION=r ALICLOUD_SECRET_KEY=b ALICLOUD_SECURITY_TOKEN=",
            ),
            (
                "aws",
                "awsAccessKeyID: a\nawsSecretAccessKey: b\nawsSessionToken:\n",
                "AWS_ACCESS_KEY_ID=a AWS_DEFAULT_REGION=r AWS_SECRET_ACCESS_KEY=b AWS_SESSION_TOKEN=",
            ),
            (
                "azure",
                "{armClientID: a, armClientSecret: b, armSubscriptionID: c, armTenantID: d}",
                "ARM_CLIENT_ID=a ARM_CLIENT_SECRET=b ARM_SUBSCRIPTION_ID=c ARM_TENANT_ID=d",
            ),
            (
                "baidu",
                "{accessKey: a, secretKey: b}",
                "BAIDUCLOUD_ACCESS_KEY=a BAIDUCLOUD_REGION=r BAIDUCLOUD_SECRET_KEY=b",
            ),
            ("custom", "{ONE: 007, TWO: no, THREE: 1.50}", "ONE=007 THREE=1.50 TWO=no"),
            ("ec", "\u{feff}ecApiKey: a\r\n\r\n", "EC_API_KEY=a"),
            (
                "gcp",
                "{gcpCredentialsJSON: '{}', gcpProject: p}",
                "GOOGLE_CREDENTIALS={} GOOGLE_PROJECT=p GOOGLE_REGION=r",
            ),
            ("huawei", "{accessKey: a, secretKey: b}", "HW_ACCESS_KEY=a HW_REGION_NAME=r HW_SECRET_KEY=b"),
            (
                "tencent",
                "{secretID: a, secretKey: b}",
                "TENCENTCLOUD_REGION=r TENCENTCLOUD_SECRET_ID=a TENCENTCLOUD_SECRET_KEY=b",
            ),
            (
                "ucloud",
                "{publicKey: a, privateKey: b, projectID: 12, region: x}",
                "UCLOUD_PRIVATE_KEY=b UCLOUD_PROJECT_ID=12 UCLOUD_PUBLIC_KEY=a UCLOUD_REGION=r",
            ),
            (
                "vsphere",
                "{vSphereUser: a, vSpherePassword: b, vSphereServer: c, vSphereAllowUnverifiedSSL: true}",
                "VSPHERE_ALLOW_UNVERIFIED_SSL=true VSPHERE_PASSWORD=b VSPHERE_SERVER=c VSPHERE_USER=a",
            ),
        ] {
            assert_eq!(shown(provider, yaml).as_deref(), Ok(expected), "{provider}");
        }
    }

    #[test]
    fn a_mistake_is_named_without_the_text() {
        assert_eq!(shown("aws", "a: b\nc: [marker"), Err("is not a YAML map of strings in UTF-8 at line 2".into()));
        assert_eq!(shown("ec", "apiKey: a"), Err("the credentials have none of the fields for ec: ecApiKey".into()));
        assert_eq!(shown("nimbus", "a: b"), Err("unsupported provider \"nimbus\"".into()));
    }
}
