//! HTTP clients with timeouts, and with the proxies of the run's environment.

use std::time::Duration;

use reqwest::header::HeaderMap;
use reqwest::{Certificate, ClientBuilder, NoProxy, Proxy, RequestBuilder, StatusCode, Url, redirect};

use super::Fault;
use crate::Host;

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// For a whole request, which may carry a large state.
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_mins(3);

pub(crate) struct Proxies<'a> {
    pub(crate) http: Option<&'a str>,
    pub(crate) https: Option<&'a str>,
    pub(crate) except: Option<&'a str>,
}

impl<'a> Proxies<'a> {
    pub(crate) fn of(host: &'a Host) -> Self {
        Self {
            http: host.variable(&["HTTP_PROXY", "http_proxy"]),
            https: host.variable(&["HTTPS_PROXY", "https_proxy"]),
            except: host.variable(&["NO_PROXY", "no_proxy"]),
        }
    }

    /// Go never sends requests for loopback through a proxy.
    pub(crate) fn exceptions(&self) -> String {
        format!("localhost,127.0.0.0/8,::1,{}", self.except.unwrap_or_default())
    }

    /// A client that follows no redirect: most would turn a write into a read that succeeds.
    pub(crate) fn client(&self) -> Result<ClientBuilder, Fault> {
        let mut builder = direct();
        for proxy in [self.http.map(Proxy::http), self.https.map(Proxy::https)].into_iter().flatten() {
            let proxy = proxy.map_err(|_| "the proxy's address is not a URL")?;
            builder = builder.proxy(proxy.no_proxy(NoProxy::from_string(&self.exceptions())));
        }
        Ok(builder)
    }
}

pub(crate) fn direct() -> ClientBuilder {
    ClientBuilder::new()
        .no_proxy()
        .user_agent(concat!("terrane/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .timeout(REQUEST_TIMEOUT)
}

pub(crate) fn certificates(setting: &str, pem: &str) -> Result<Vec<Certificate>, Fault> {
    let certificates = Certificate::from_pem_bundle(pem.as_bytes()).ok().filter(|all| !all.is_empty());
    certificates.ok_or_else(|| format!("{setting:?} holds no PEM certificate").into())
}

pub(crate) fn url(setting: &str, text: &str) -> Result<Url, Fault> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| format!("{setting:?} must be an http or https URL").into())
}

/// A URL without the parts that may hold credentials.
pub(crate) fn shown(url: &Url) -> String {
    url.origin().ascii_serialization() + url.path()
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Self {
        let server = error.url().map(|url| format!("{}: ", url.origin().ascii_serialization())).unwrap_or_default();
        let kind = if error.is_builder() || error.is_redirect() { Self::Other } else { Self::Passing };
        kind(server + &Self::chain(&error.without_url()))
    }
}

/// A whole response.
pub(crate) struct Answer {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Vec<u8>,
}

impl Answer {
    pub(crate) async fn to(request: RequestBuilder) -> Result<Self, Fault> {
        let response = request.send().await?;
        let (status, headers) = (response.status(), response.headers().clone());
        Ok(Self { status, headers, body: response.bytes().await?.into() })
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The body is left out, as a server may echo the request in it.
    pub(crate) fn refusal(&self) -> Fault {
        Fault::of_status(self.status.as_u16(), format!("the server answered {}", self.status))
    }
}
