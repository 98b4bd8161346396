//! HTTP clients with timeouts, and with the proxies of the run's environment.

use std::time::Duration;

use reqwest::header::HeaderMap;
use reqwest::{ClientBuilder, RequestBuilder, StatusCode, Url, redirect};
use terrane_model::MAX_STORED;
use terrane_net::{Certificate, InvalidProxy, Proxies, Tls, retry_words};

use super::BackendError;

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// For a whole request, which may carry a large state.
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_mins(3);

pub(crate) fn through(proxies: Proxies<'_>, tls: Tls) -> Result<ClientBuilder, BackendError> {
    Ok(proxies.configure(with_tls(tls))?)
}

pub(crate) fn direct() -> ClientBuilder {
    with_tls(Tls::default())
}

/// A client that follows no redirect: most would turn a write into a read that succeeds.
fn with_tls(tls: Tls) -> ClientBuilder {
    tls.configure(ClientBuilder::new())
        .no_proxy()
        .user_agent(concat!("terrane/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .timeout(REQUEST_TIMEOUT)
}

pub(crate) fn certificates(setting: &str, pem: &str) -> Result<Vec<Certificate>, BackendError> {
    terrane_net::certificates(pem).ok_or_else(|| format!("{setting:?} holds no PEM certificate").into())
}

pub(crate) fn url(setting: &str, text: &str) -> Result<Url, BackendError> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| format!("{setting:?} must be an http or https URL").into())
}

/// A URL without the parts that may hold credentials.
pub(crate) fn shown(url: &Url) -> String {
    url.origin().ascii_serialization() + url.path()
}

impl From<InvalidProxy> for BackendError {
    fn from(error: InvalidProxy) -> Self {
        Self::Other(error.to_string())
    }
}

impl From<reqwest::Error> for BackendError {
    fn from(error: reqwest::Error) -> Self {
        let server = error.url().map(|url| format!("{}: ", url.origin().ascii_serialization())).unwrap_or_default();
        let kind = if error.is_builder() || error.is_redirect() { Self::Other } else { Self::Transient };
        let error = error.without_url();
        kind(server + &Self::chain(&error) + retry_words(&error))
    }
}

/// A whole response.
pub(crate) struct HttpResponse {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Vec<u8>,
}

impl HttpResponse {
    pub(crate) async fn to(request: RequestBuilder) -> Result<Self, BackendError> {
        let mut response = request.send().await?;
        let (status, headers) = (response.status(), response.headers().clone());
        let mut body = Vec::new();
        while let Some(piece) = response.chunk().await? {
            if body.len() + piece.len() > MAX_STORED {
                return Err(format!("the server's answer is larger than {} MiB", MAX_STORED >> 20).into());
            }
            body.extend_from_slice(&piece);
        }
        Ok(Self { status, headers, body })
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The body is left out, as a server may echo the request in it.
    pub(crate) fn refusal(&self) -> BackendError {
        BackendError::of_status(self.status.as_u16(), format!("the server answered {}", self.status))
    }
}
