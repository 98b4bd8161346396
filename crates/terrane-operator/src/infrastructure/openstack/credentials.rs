//! The credentials in a shoot's Secret, and how a run is given them.

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::api::core::v1::{EnvVar, EnvVarSource, Secret, SecretKeySelector, SecretReference};
use kube::ResourceExt;
use serde_json::{Value, json};
use terrane_net::certificates;

use super::client::{Keystone, url_below};
use crate::infrastructure::Problem;

const DOMAIN: &str = "domainName";
const TENANT: &str = "tenantName";
const USER: &str = "username";
const PASSWORD: &str = "password";
const APPLICATION_ID: &str = "applicationCredentialID";
const APPLICATION_NAME: &str = "applicationCredentialName";
const APPLICATION_SECRET: &str = "applicationCredentialSecret";
const CA: &str = "caCert";
const URL: &str = "authURL";
const INSECURE: &str = "insecure";

/// The key of the Secret behind each variable, in the order in which Gardener lists them.
const VARIABLES: [(&str, &str); 8] = [
    (CA, "TF_VAR_CA_CERT"),
    (DOMAIN, "TF_VAR_DOMAIN_NAME"),
    (TENANT, "TF_VAR_TENANT_NAME"),
    (USER, "TF_VAR_USER_NAME"),
    (PASSWORD, "TF_VAR_PASSWORD"),
    (APPLICATION_ID, "TF_VAR_APPLICATION_CREDENTIAL_ID"),
    (APPLICATION_NAME, "TF_VAR_APPLICATION_CREDENTIAL_NAME"),
    (APPLICATION_SECRET, "TF_VAR_APPLICATION_CREDENTIAL_SECRET"),
];

/// A password or an application credential, with all that it needs.
#[derive(Clone)]
pub struct Credentials {
    /// By the keys of the Secret. None is empty, and none is for the other way of logging in.
    values: BTreeMap<&'static str, String>,
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Credentials").field(&self.values.keys()).finish()
    }
}

/// The `TF_VAR_` variables that `credentials` need. Each refers to its key in `secret`, and none holds a value.
pub fn variables(secret: &SecretReference, credentials: &Credentials) -> Vec<EnvVar> {
    let needed = VARIABLES.iter().filter(|(key, _)| credentials.has(key));
    let reference = |&(key, name): &(&str, &str)| {
        let selector =
            SecretKeySelector { name: secret.name.clone().unwrap_or_default(), key: key.into(), optional: None };
        let source = EnvVarSource { secret_key_ref: Some(selector), ..EnvVarSource::default() };
        EnvVar { name: name.into(), value: None, value_from: Some(source) }
    };
    needed.map(reference).collect()
}

impl Credentials {
    /// Reads and checks them. An error names the key at fault, and never quotes a value.
    pub fn from_secret(secret: &Secret) -> Result<Self, Problem> {
        let place = format!("Secret {}/{}", secret.namespace().unwrap_or_default(), secret.name_any());
        let data = secret.data.as_ref().filter(|data| !data.is_empty());
        let data =
            data.ok_or_else(|| Problem::invalid(&place, format!("has no data, and needs {DOMAIN} and {TENANT}")))?;
        let invalid = |key, why: &str| Problem::invalid(&format!("{place}, key {key}"), why);

        let mut values = BTreeMap::new();
        for key in VARIABLES.map(|(key, _)| key).into_iter().chain([URL, INSECURE]) {
            if let Some(bytes) = data.get(key).filter(|bytes| !bytes.0.is_empty()) {
                values.insert(key, String::from_utf8(bytes.0.clone()).map_err(|_| invalid(key, "is not UTF-8 text"))?);
            }
        }
        if values.contains_key(PASSWORD) {
            values.retain(|key, _| ![APPLICATION_ID, APPLICATION_NAME].contains(key));
        }
        let credentials = Self { values };
        match credentials.mistake() {
            Some((key, why)) => Err(invalid(key, why)),
            None => Ok(credentials),
        }
    }

    /// Those that a run was given by [`variables`].
    pub(super) fn from_environment(environment: &BTreeMap<String, String>) -> Self {
        let given = VARIABLES.iter().filter_map(|(key, name)| Some((*key, environment.get(*name)?.clone())));
        Self { values: given.filter(|(_, value)| !value.is_empty()).collect() }
    }

    fn has(&self, key: &str) -> bool {
        self.values.contains_key(key)
    }

    fn get(&self, key: &str) -> &str {
        self.values.get(key).map_or("", String::as_str)
    }

    /// The first key that is wrong, and why.
    fn mistake(&self) -> Option<(&'static str, &'static str)> {
        let by_password = self.has(PASSWORD);
        let by_application = self.has(APPLICATION_SECRET);
        let by_name = by_application && !self.has(APPLICATION_ID);
        let is_padded =
            |key: &&str| self.get(key).trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}') != self.get(key);
        let padded =
            [DOMAIN, TENANT, USER, APPLICATION_ID, APPLICATION_NAME, APPLICATION_SECRET].into_iter().find(is_padded);
        let password = self.get(PASSWORD);
        let rules = [
            (!self.has(DOMAIN), DOMAIN, "is required"),
            (!self.has(TENANT), TENANT, "is required"),
            (by_password && by_application, PASSWORD, "cannot be set with applicationCredentialSecret"),
            (!by_password && !by_application, PASSWORD, "is required, unless applicationCredentialSecret is set"),
            (by_password && !self.has(USER), USER, "is required with password"),
            (
                by_name && !self.has(APPLICATION_NAME),
                APPLICATION_ID,
                "is required, unless applicationCredentialName is set",
            ),
            (by_name && !self.has(USER), USER, "is required with applicationCredentialName"),
            (padded.is_some(), padded.unwrap_or_default(), "begins or ends with white space or a byte order mark"),
            (password.trim_matches(['\r', '\n']) != password, PASSWORD, "begins or ends with a line break"),
            (self.get(TENANT).len() > 64, TENANT, "is longer than 64 bytes"),
            (
                !self.auth_url().is_empty() && url_below(self.auth_url(), None, &[]).is_err(),
                URL,
                "is not an http or https URL",
            ),
            (self.has(CA) && certificates(self.get(CA)).is_none(), CA, "holds no PEM certificate"),
        ];
        rules.into_iter().find_map(|(is_broken, key, why)| is_broken.then_some((key, why)))
    }

    pub(super) fn domain(&self) -> &str {
        self.get(DOMAIN)
    }

    fn auth_url(&self) -> &str {
        self.get(URL).trim()
    }

    /// What the Secret says of Keystone, and where it says nothing, what the cloud profile does.
    pub(super) fn keystone<'a>(&'a self, profile: Keystone<'a>) -> Keystone<'a> {
        Keystone {
            url: if self.auth_url().is_empty() { profile.url } else { self.auth_url() },
            ca: if self.has(CA) { self.get(CA) } else { profile.ca },
            insecure: self
                .values
                .get(INSECURE)
                .map_or(profile.insecure, |flag| flag.trim().eq_ignore_ascii_case("true")),
        }
    }

    /// The body of a request for a token. An application credential has its project built in, and may name no scope.
    pub(super) fn login_request(&self) -> Value {
        let domain = json!({"name": self.get(DOMAIN)});
        let secret = self.get(APPLICATION_SECRET);
        let mut user = json!({"name": self.get(USER), "domain": domain});
        if self.has(PASSWORD) {
            user["password"] = self.get(PASSWORD).into();
            let scope = json!({"project": {"name": self.get(TENANT), "domain": domain}});
            return json!({"auth": {"identity": {"methods": ["password"], "password": {"user": user}}, "scope": scope}});
        }
        let credential = match self.values.get(APPLICATION_ID) {
            Some(id) => json!({"id": id, "secret": secret}),
            None => json!({"name": self.get(APPLICATION_NAME), "user": user, "secret": secret}),
        };
        json!({"auth": {"identity": {"methods": ["application_credential"], "application_credential": credential}}})
    }

    /// The keys that a login is made of.
    pub(super) fn describe(&self) -> String {
        let keys: &[_] = match (self.has(PASSWORD), self.has(APPLICATION_ID)) {
            (true, _) => &[DOMAIN, TENANT, USER, PASSWORD],
            (false, true) => &[APPLICATION_ID, APPLICATION_SECRET],
            (false, false) => &[DOMAIN, USER, APPLICATION_NAME, APPLICATION_SECRET],
        };
        format!("the Secret's {}", keys.join(", "))
    }

    /// Takes the secret out of a text in which a server may have echoed it.
    pub(super) fn redact(&self, text: &str) -> String {
        let secrets = [PASSWORD, APPLICATION_SECRET].into_iter().filter_map(|key| self.values.get(key));
        secrets.fold(text.into(), |text: String, secret| {
            let quoted = Value::from(secret.as_str()).to_string();
            text.replace(&quoted, "(hidden)").replace(secret, "(hidden)")
        })
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;

    use super::*;
    use crate::infrastructure::ErrorCode;

    const BASE: &str = "domainName=d,tenantName=t";
    const PEM: &str = "-----BEGIN CERTIFICATE-----\r\nAAAA\r\n-----END CERTIFICATE-----\r\n";

    fn read(pairs: &str) -> Result<Credentials, Problem> {
        let pairs = pairs.split(',').filter_map(|pair| pair.split_once('='));
        let data = pairs.map(|(key, value)| (key.into(), ByteString(value.into()))).collect();
        Credentials::from_secret(&Secret { data: Some(data), ..Secret::default() })
    }

    #[test]
    fn each_way_of_logging_in_gets_its_own_variables_as_references() {
        let reference = SecretReference { name: Some("cloudprovider".into()), namespace: None };
        for (given, expected) in [
            ("username=u,password=p,applicationCredentialID=i,caCert=", "DOMAIN_NAME TENANT_NAME USER_NAME PASSWORD"),
            (
                "applicationCredentialID=i,applicationCredentialSecret=s,password=",
                "DOMAIN_NAME TENANT_NAME APPLICATION_CREDENTIAL_ID APPLICATION_CREDENTIAL_SECRET",
            ),
            (
                &format!("username=u,applicationCredentialName=n,applicationCredentialSecret=s,caCert={PEM}"),
                "CA_CERT DOMAIN_NAME TENANT_NAME USER_NAME APPLICATION_CREDENTIAL_NAME APPLICATION_CREDENTIAL_SECRET",
            ),
        ] {
            let found = variables(&reference, &read(&format!("{BASE},{given}")).unwrap());
            let names: Vec<_> = found.iter().map(|it| it.name.strip_prefix("TF_VAR_").unwrap()).collect();
            assert_eq!(names.join(" "), expected);
            let source = |it: &EnvVar| it.value_from.clone().unwrap().secret_key_ref.unwrap().name;
            assert!(found.iter().all(|it| it.value.is_none() && source(it) == "cloudprovider"));
        }
    }

    #[test]
    fn each_mistake_names_its_key_and_no_value() {
        for (given, expected) in [
            ("domainName=", "key domainName: is required"),
            ("tenantName=", "key tenantName: is required"),
            ("OS_PASSWORD=hunter2", "key password: is required"),
            ("password=hunter2,applicationCredentialSecret=hunter2", "key password: cannot be set"),
            ("password=hunter2", "key username: is required"),
            ("applicationCredentialSecret=hunter2,username=u", "key applicationCredentialID: is required"),
            ("applicationCredentialSecret=hunter2,applicationCredentialName=n", "key username: is required"),
            ("username=u,password=hunter2\r\n", "key password: begins or ends with a line break"),
            ("username=\u{feff}u,password=hunter2", "key username: begins or ends"),
            (
                "applicationCredentialID=i,applicationCredentialSecret=hunter2\n",
                "key applicationCredentialSecret: begins",
            ),
            (&format!("username=u,password=hunter2,tenantName={}", "t".repeat(65)), "key tenantName: is longer"),
            ("username=u,password=hunter2,authURL=keystone", "key authURL: is not"),
            ("username=u,password=hunter2,caCert=hunter2", "key caCert: holds no"),
        ] {
            let Problem { description, codes } = read(&format!("{BASE},{given}")).unwrap_err();
            assert!(description.contains(expected) && !description.contains("hunter2"), "{description}");
            assert_eq!(codes, [ErrorCode::Configuration].into());
        }
        assert!(read("").unwrap_err().description.contains("has no data"));
    }

    #[test]
    fn a_secret_is_neither_shown_nor_repeated() {
        let credentials = read(&format!("{BASE},username=u,password=hun\"ter")).unwrap();
        assert!(!format!("{credentials:?}").contains("hun"));
        assert_eq!(credentials.redact(r#"hun"ter, {"password": "hun\"ter"}"#), r#"(hidden), {"password": (hidden)}"#);
    }
}
