//! Signed requests to AWS, or to a service that imitates it.

use std::sync::Arc;
use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings, UriPathNormalizationMode,
    sign,
};
use aws_sigv4::sign::v4;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Client, Method, Url};
use serde_json::Value as Json;
use terrane_net::{Proxies, Tls};

use super::profiles::Profiles;
use super::throttle::WriteThrottle;
use crate::config::ConfigReader;
use crate::remote::web::{self, HttpResponse};
use crate::remote::{BackendError, Retries};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const THROTTLED: [&str; 6] = [
    "Throttling",
    "ThrottlingException",
    "ProvisionedThroughputExceededException",
    "RequestLimitExceeded",
    "RequestTimeout",
    "IDPCommunicationError",
];

pub(super) fn escape(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

pub(super) fn query(pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> String {
    let pairs = pairs.into_iter().map(|(name, value)| format!("{}={}", escape(name.as_ref()), escape(value.as_ref())));
    pairs.collect::<Vec<_>>().join("&")
}

/// The texts of the XML elements named `tag`.
pub(super) fn elements(xml: &[u8], tag: &str) -> Vec<String> {
    let Some(document) = str::from_utf8(xml).ok().and_then(|xml| roxmltree::Document::parse(xml).ok()) else {
        return Vec::new();
    };
    let named = document.descendants().filter(|node| node.tag_name().name() == tag);
    named.map(|node| node.text().unwrap_or_default().to_owned()).collect()
}

/// The code and the message of an error, in the XML of S3 and STS or the JSON of DynamoDB.
pub(super) fn complaint(response: &HttpResponse) -> (String, String) {
    let json: Json = serde_json::from_slice(&response.body).unwrap_or_default();
    let field = |names: &[&str], tag| {
        let in_json = names.iter().find_map(|name| json[name].as_str()).map(String::from);
        in_json.or_else(|| elements(&response.body, tag).pop()).unwrap_or_default()
    };
    let code = field(&["__type"], "Code");
    (code.rsplit('#').next().unwrap_or_default().into(), field(&["message", "Message"], "Message"))
}

pub(super) fn refusal(response: &HttpResponse) -> BackendError {
    let (code, message) = complaint(response);
    let region = response.header("x-amz-bucket-region").filter(|_| matches!(response.status.as_u16(), 301 | 400));
    let region = region.map(|region| format!(" (the bucket is in {region})")).unwrap_or_default();
    let text = format!("the server answered {} {code} {}", response.status, message.trim_end_matches('.'));
    let text = text.trim_end().to_owned() + &region;
    match &*code {
        "PreconditionFailed" | "ConditionalRequestConflict" | "ConditionalCheckFailedException" => {
            BackendError::Conflict
        }
        _ if response.status == 412 => BackendError::Conflict,
        // Terragrunt makes the bucket just before, and tries again on these words. An indented line is not wrapped.
        "NoSuchBucket" => BackendError::Other(format!("the server answered {}:\n  {code}: {message}", response.status)),
        code if THROTTLED.contains(&code) => BackendError::Transient(text),
        _ => BackendError::of_status(response.status.as_u16(), text),
    }
}

pub(super) struct Request<'a> {
    pub(super) method: Method,
    pub(super) url: Url,
    pub(super) headers: Vec<(&'static str, String)>,
    pub(super) body: &'a [u8],
}

/// One of S3, DynamoDB, STS and Secrets Manager.
#[derive(Clone)]
pub(super) struct Service {
    name: &'static str,
    region: String,
    pub(super) url: Url,
    client: Client,
    retries: Retries,
    pace: Arc<WriteThrottle>,
}

/// The client that all services share.
pub(super) fn client(given: ConfigReader) -> Result<Client, BackendError> {
    let inherited = given.host.proxies();
    let proxies = Proxies {
        http: given.text("http_proxy", &[]).or(inherited.http),
        https: given.text("https_proxy", &[]).or(inherited.https),
        except: given.text("no_proxy", &[]).or(inherited.except),
    };
    let mut tls = Tls { skip_verification: given.flag("insecure", &[])?, ..Tls::default() };
    if let Some(path) = given.text("custom_ca_bundle", &["AWS_CA_BUNDLE"]) {
        tls.trusted = web::certificates("custom_ca_bundle", &given.host.read(path)?)?;
    }
    Ok(web::through(proxies, tls)?.build()?)
}

impl Service {
    pub(super) fn new(
        name: &'static str,
        given: ConfigReader,
        profiles: &Profiles,
        client: &Client,
    ) -> Result<Self, BackendError> {
        let region = match given.text("sts_region", &[]).filter(|_| name == "sts") {
            Some(region) => region,
            None => given.required("region", &["AWS_REGION", "AWS_DEFAULT_REGION"])?,
        };
        let (setting, upper) = (format!("endpoints.{name}"), name.to_uppercase().replace("SECRETS", "SECRETS_"));
        let older = if name == "s3" { "endpoint".into() } else { format!("{name}_endpoint") };
        given.either(&setting, &older)?;
        let variables = [&*format!("AWS_ENDPOINT_URL_{upper}"), &format!("AWS_{upper}_ENDPOINT"), "AWS_ENDPOINT_URL"];
        let custom = given.text(&setting, &[]).or_else(|| given.text(&older, &variables));
        if custom.is_none() && profiles.selected("services").is_some() {
            return Err(format!("terrane does not read the \"services\" of an AWS profile; set {setting:?}").into());
        }
        let url = match custom.or_else(|| profiles.selected("endpoint_url")) {
            Some(url) if url.contains("://") => url.to_owned(),
            Some(host) => format!("https://{host}"),
            None => {
                let flag = |setting: &str| -> Result<_, BackendError> {
                    let variable = format!("AWS_{}", setting.to_uppercase());
                    Ok(given.flag(setting, &[&variable])? || profiles.selected(setting) == Some("true"))
                };
                standard_endpoint(name, region, flag("use_fips_endpoint")?, flag("use_dualstack_endpoint")?)?
            }
        };
        let retries = Retries::times(given.count("max_retries", &[])?.unwrap_or(5));
        let url = web::url(&setting, &url)?;
        Ok(Self { name, region: region.into(), url, client: client.clone(), retries, pace: Arc::default() })
    }

    /// Calls the operation `target` in the given `version` of AWS's JSON protocol.
    pub(super) async fn call(
        &self,
        target: String,
        version: &str,
        input: &Json,
        keys: &Credentials,
    ) -> Result<Json, BackendError> {
        let headers = vec![("content-type", format!("application/x-amz-json-{version}")), ("x-amz-target", target)];
        let body = input.to_string();
        let request = Request { method: Method::POST, url: self.url.clone(), headers, body: body.as_bytes() };
        let response = self.send(&request, Some(keys)).await?;
        serde_json::from_slice(&response.body)
            .ok()
            .filter(|_| response.status.is_success())
            .ok_or_else(|| refusal(&response))
    }

    /// Repeats a request whose failure may pass, and returns any other answer.
    pub(super) async fn send(
        &self,
        request: &Request<'_>,
        keys: Option<&Credentials>,
    ) -> Result<HttpResponse, BackendError> {
        let is_write = matches!(request.method, Method::PUT | Method::DELETE);
        let attempt = || async {
            if is_write {
                self.pace.wait(request.url.path()).await;
            }
            let mut headers = request.headers.clone();
            headers.extend(keys.map(|keys| self.signature(request, keys)).transpose()?.into_iter().flatten());
            let mut builder = self.client.request(request.method.clone(), request.url.clone());
            if matches!(request.method, Method::PUT | Method::POST) {
                builder = builder.header("content-length", request.body.len()).body(request.body.to_vec());
            }
            let builder = headers.into_iter().fold(builder, |builder, (name, value)| builder.header(name, value));
            let response = HttpResponse::to(builder).await?;
            if is_write {
                self.pace.note(request.url.path(), response.status.as_u16());
            }
            match (!response.status.is_success()).then(|| refusal(&response)) {
                Some(passing @ BackendError::Transient(_)) => Err(passing),
                _ => Ok(response),
            }
        };
        self.retries.run(attempt).await
    }

    fn signature(&self, request: &Request, keys: &Credentials) -> Result<Vec<(&'static str, String)>, BackendError> {
        let mut settings = SigningSettings::default();
        if self.name == "s3" {
            settings.percent_encoding_mode = PercentEncodingMode::Single;
            settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
            settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
        }
        let failed = |error: &dyn std::error::Error| format!("cannot sign a request: {error}");
        let identity = keys.clone().into();
        let parameters = v4::SigningParams::builder().identity(&identity).region(&self.region).name(self.name);
        let parameters = parameters.time(SystemTime::now()).settings(settings).build().map_err(|e| failed(&e))?;
        let headers = request.headers.iter().map(|(name, value)| (*name, value.as_str()));
        let body = SignableBody::Bytes(request.body);
        let signed = SignableRequest::new(request.method.as_str(), request.url.as_str(), headers, body)
            .and_then(|signable| sign(signable, &parameters.into()));
        let (headers, _) = signed.map_err(|error| failed(&error))?.into_parts().0.into_parts();
        Ok(headers.iter().map(|header| (header.name(), header.value().to_owned())).collect())
    }
}

fn standard_endpoint(service: &str, region: &str, fips: bool, dual_stack: bool) -> Result<String, BackendError> {
    let (domain, dual_domain) = match region.split('-').collect::<Vec<_>>()[..] {
        _ if !region.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'-') => None,
        ["cn", ..] => Some(("amazonaws.com.cn", "api.amazonwebservices.com.cn")),
        ["eusc", ..] => Some(("amazonaws.eu", "api.amazonwebservices.eu")),
        ["us", "gov", _, _] | [_, _, _] => Some(("amazonaws.com", "api.aws")),
        _ => None,
    }
    .ok_or_else(|| format!("the address of the region {region:?} is not known; set \"endpoints.{service}\""))?;
    // In GovCloud the usual endpoints of DynamoDB and STS are the FIPS ones.
    let fips =
        if fips && !(matches!(service, "dynamodb" | "sts") && region.starts_with("us-gov-")) { "-fips" } else { "" };
    Ok(match (service, dual_stack) {
        ("s3", true) => format!("https://s3{fips}.dualstack.{region}.{domain}"),
        (_, true) => format!("https://{service}{fips}.{region}.{dual_domain}"),
        (_, false) => format!("https://{service}{fips}.{region}.{domain}"),
    })
}
