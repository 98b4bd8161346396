//! The one way to build an HTTP client.

use std::time::Duration;

use reqwest::{ClientBuilder, redirect};

use crate::{InvalidProxy, Proxies, Tls};

/// A client that uses `proxies` and `tls`, and takes neither from the process's environment.
///
/// It follows no redirect, as most would turn a write into a read that succeeds. A caller adds its own limit for a whole
/// request.
pub fn http_client(proxies: Proxies<'_>, tls: Tls, connect_timeout: Duration) -> Result<ClientBuilder, InvalidProxy> {
    let client = ClientBuilder::new()
        .user_agent(concat!("terrane/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .connect_timeout(connect_timeout);
    proxies.configure(tls.configure(client))
}
