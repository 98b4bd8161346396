//! The few direct calls to OpenStack: a login, listings, and the removal of what is in a delete's way.

use std::collections::BTreeMap;
use std::time::Duration;

use reqwest::{Method, RequestBuilder, StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use terrane_net::{Proxies, Tls, certificates};

use super::credentials::Credentials;
use crate::infrastructure::problem::with_causes;
use crate::infrastructure::{ErrorCode, Problem};

/// How Keystone is reached.
#[derive(Clone, Copy)]
pub(super) struct Keystone<'a> {
    pub(super) url: &'a str,
    /// PEM, which replaces the system's roots unless it is empty.
    pub(super) ca: &'a str,
    pub(super) insecure: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Service {
    Network,
    Compute,
    LoadBalancer,
    Share,
}

impl Service {
    /// Its type in the catalogue, and the version that its URL there may lack.
    fn names(self) -> (&'static str, Option<&'static str>) {
        match self {
            Self::Network => ("network", Some("v2.0")),
            Self::Compute => ("compute", None),
            Self::LoadBalancer => ("load-balancer", Some("v2.0")),
            Self::Share => ("sharev2", None),
        }
    }
}

/// A login to one project, in one region.
pub(super) struct Cloud {
    http: reqwest::Client,
    token: String,
    region: String,
    /// The public URL of each type of service.
    endpoints: BTreeMap<String, String>,
    pub(super) project: String,
}

#[derive(Deserialize)]
struct Token {
    project: Named,
    #[serde(default)]
    catalog: Vec<CatalogEntry>,
}

#[derive(Deserialize)]
struct CatalogEntry {
    #[serde(rename = "type")]
    kind: String,
    endpoints: Vec<Endpoint>,
}

#[derive(Deserialize)]
struct Endpoint {
    interface: String,
    region: Option<String>,
    region_id: Option<String>,
    url: String,
}

/// What most objects have.
#[derive(Deserialize)]
pub(super) struct Named {
    pub(super) id: String,
    pub(super) name: Option<String>,
}

impl Cloud {
    /// `environment` may name proxies.
    pub(super) async fn log_in(
        keystone: Keystone<'_>,
        credentials: &Credentials,
        region: &str,
        environment: &BTreeMap<String, String>,
    ) -> Result<Self, Problem> {
        let http = http_client(keystone, environment)?;
        let url = url_below(keystone.url, Some("v3"), &["auth", "tokens"])?;
        let answer = send(http.post(url).json(&credentials.login_request())).await?;
        // Keystone answers 404 for an application credential or a user that it does not have.
        if answer.status == StatusCode::UNAUTHORIZED
            || answer.status == StatusCode::NOT_FOUND && answer.body.to_lowercase().contains("could not find")
        {
            let description = format!("Authentication failed: Keystone does not accept {}", credentials.describe());
            return Err(Problem::new(ErrorCode::Unauthenticated, description));
        }
        let Token { project, catalog } = answer.field("token")?;
        let in_region = |endpoint: &Endpoint| {
            endpoint.interface == "public"
                && [&endpoint.region, &endpoint.region_id].iter().any(|it| it.as_deref() == Some(region))
        };
        let endpoints =
            catalog.into_iter().filter_map(|it| Some((it.kind, it.endpoints.into_iter().find(in_region)?.url)));
        Ok(Self {
            http,
            token: answer.token,
            region: region.into(),
            endpoints: endpoints.collect(),
            project: project.id,
        })
    }

    pub(super) fn has(&self, service: Service) -> bool {
        self.endpoints.contains_key(service.names().0)
    }

    /// Fails, in the provider's words, if the region lacks `service`.
    pub(super) fn endpoint(&self, service: Service) -> Result<&str, Problem> {
        let (kind, _) = service.names();
        let region = &self.region;
        self.endpoints.get(kind).map(String::as_str).ok_or_else(|| {
            let why = format!("No suitable endpoint could be found for the service {kind:?} in the region {region:?}");
            Problem::invalid("spec.region", why)
        })
    }

    pub(super) fn request(&self, method: Method, service: Service, path: &[&str]) -> Result<RequestBuilder, Problem> {
        let url = url_below(self.endpoint(service)?, service.names().1, path)?;
        Ok(self.http.request(method, url).header("X-Auth-Token", &self.token).header("Accept", "application/json"))
    }

    /// The object at `path`, which the answer holds under `key`, unless there is none.
    pub(super) async fn get<T: DeserializeOwned>(
        &self,
        service: Service,
        path: &[&str],
        key: &str,
    ) -> Result<Option<T>, Problem> {
        let answer = send(self.request(Method::GET, service, path)?).await?;
        (answer.status != StatusCode::NOT_FOUND).then(|| answer.field(key)).transpose()
    }

    /// The objects at `path` that pass `filter`, from all pages. An answer holds them under `key`.
    pub(super) async fn list<T: DeserializeOwned>(
        &self,
        service: Service,
        path: &[&str],
        key: &str,
        filter: &[(&str, &str)],
    ) -> Result<Vec<T>, Problem> {
        let mut found = Vec::new();
        let mut paging = Vec::new();
        loop {
            let answer = send(self.request(Method::GET, service, path)?.query(filter).query(&paging)).await?;
            let page: Vec<T> = answer.field(key)?;
            let next = next_page(&answer.field(&format!("{key}_links"))?);
            let is_last = page.is_empty() || next.is_empty() || next == paging;
            found.extend(page);
            if is_last {
                return Ok(found);
            }
            paging = next;
        }
    }

    /// One of Neutron's collections, such as `security-groups`.
    pub(super) async fn neutron<T: DeserializeOwned>(
        &self,
        collection: &str,
        filter: &[(&str, &str)],
    ) -> Result<Vec<T>, Problem> {
        self.list(Service::Network, &[collection], &collection.replace('-', "_"), filter).await
    }
}

/// The parameters that lead to the next page. The rest of the link is not used: behind a proxy it may name a host
/// that cannot be reached, and the token is for the catalogue's endpoint alone.
fn next_page(links: &Value) -> Vec<(String, String)> {
    let next = links.as_array().into_iter().flatten().find(|link| link["rel"] == "next");
    let Some(url) = next.and_then(|link| Url::parse(link["href"].as_str()?).ok()) else { return Vec::new() };
    url.query_pairs().into_owned().filter(|(name, _)| matches!(name.as_str(), "marker" | "limit" | "offset")).collect()
}

/// `base`, then `version` unless it ends in a version already, then `path` with each segment escaped.
pub(super) fn url_below(base: &str, version: Option<&str>, path: &[&str]) -> Result<Url, Problem> {
    let invalid = || Problem::new(ErrorCode::Configuration, format!("{base:?} is not an http or https URL"));
    let mut url = Url::parse(base).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(invalid)?;
    let last = url.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    let has_version = last.strip_prefix('v').is_some_and(|number| number.parse::<f32>().is_ok());
    let version = if has_version { None } else { version };
    url.path_segments_mut().map_err(|()| invalid())?.pop_if_empty().extend(version).extend(path);
    Ok(url)
}

fn http_client(keystone: Keystone<'_>, environment: &BTreeMap<String, String>) -> Result<reqwest::Client, Problem> {
    let tls =
        Tls { skip_verification: keystone.insecure, ..certificates(keystone.ca).map(Tls::only).unwrap_or_default() };
    let proxies = Proxies::of(|name| environment.get(name).map(String::as_str));
    let builder =
        terrane_net::http_client(proxies, tls, Duration::from_secs(10)).map_err(|error| Problem::internal(&error))?;
    builder.timeout(Duration::from_mins(2)).build().map_err(|error| Problem::internal(&error))
}

/// A whole response.
pub(super) struct HttpResponse {
    pub(super) status: StatusCode,
    place: String,
    token: String,
    body: String,
}

pub(super) async fn send(request: RequestBuilder) -> Result<HttpResponse, Problem> {
    let failed = |error: reqwest::Error| {
        let description = with_causes(&error);
        if description.contains("invalid peer certificate") {
            let advice = "check caCert in the Secret and keystoneCACert in the cloud profile";
            return Problem::new(ErrorCode::Configuration, format!("{description}; {advice}"));
        }
        Problem::classified(description)
    };
    let response = request.send().await.map_err(failed)?;
    let status = response.status();
    let url = response.url();
    let place = url.origin().ascii_serialization() + url.path();
    let token = response.headers().get("X-Subject-Token").and_then(|it| it.to_str().ok()).unwrap_or_default().into();
    Ok(HttpResponse { status, place, token, body: response.text().await.map_err(failed)? })
}

impl HttpResponse {
    pub(super) fn succeeded(&self) -> Result<(), Problem> {
        if self.status.is_success() {
            return Ok(());
        }
        // These are the provider's words for the same statuses, so that `Problem::classified` gives both the same
        // codes.
        let meaning = match self.status {
            StatusCode::UNAUTHORIZED => "401 (Authentication failed)".into(),
            StatusCode::FORBIDDEN => "403 (not authorized)".into(),
            other => other.to_string(),
        };
        let said: String = self.body.trim().chars().take(500).collect();
        Err(Problem::classified(format!("{} answered {meaning}: {said}", self.place)))
    }

    /// One field of a successful answer. An absent one reads as null.
    fn field<T: DeserializeOwned>(&self, key: &str) -> Result<T, Problem> {
        self.succeeded()?;
        let mut fields: Result<BTreeMap<String, Value>, _> = serde_json::from_str(&self.body);
        let field = fields.as_mut().ok().map(|fields| fields.remove(key).unwrap_or_default());
        let understood = field.and_then(|field| serde_json::from_value(field).ok());
        understood.ok_or_else(|| Problem::classified(format!("{} did not answer with a valid {key:?}", self.place)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_added_once_and_a_segment_stays_one() {
        for (base, expected) in [
            ("https://cloud", "https://cloud/v3/a%2Fb"),
            ("https://cloud/identity/", "https://cloud/identity/v3/a%2Fb"),
            ("https://cloud:5000/v3/", "https://cloud:5000/v3/a%2Fb"),
            ("https://cloud/v2.0", "https://cloud/v2.0/a%2Fb"),
        ] {
            assert_eq!(url_below(base, Some("v3"), &["a/b"]).unwrap().as_str(), expected);
        }
        assert!(url_below("cloud:5000", None, &[]).is_err());
    }
}
