//! Listens on a network and an address that are written as Go writes them.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;

use tokio::net::{TcpListener, UnixListener, lookup_host};

/// A kind of socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Network {
    /// `tcp`: either version of IP.
    Tcp,
    /// `tcp4`.
    Tcp4,
    /// `tcp6`.
    Tcp6,
    /// `unix`: the address is a path.
    Unix,
}

/// A name that is not that of a [`Network`].
#[derive(Debug, thiserror::Error)]
#[error("the networks are tcp, tcp4, tcp6 and unix")]
pub struct UnknownNetwork;

impl FromStr for Network {
    type Err = UnknownNetwork;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "tcp" => Ok(Self::Tcp),
            "tcp4" => Ok(Self::Tcp4),
            "tcp6" => Ok(Self::Tcp6),
            "unix" => Ok(Self::Unix),
            _ => Err(UnknownNetwork),
        }
    }
}

pub(crate) enum Listener {
    Tcp(TcpListener),
    Unix(UnixListener, SocketFile),
}

/// Removes the socket's file when dropped, as the next start would find it in the way.
pub(crate) struct SocketFile(PathBuf);

impl Drop for SocketFile {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

impl Listener {
    pub(crate) async fn bind(network: Network, address: &str) -> io::Result<Self> {
        if network == Network::Unix {
            return Ok(Self::Unix(UnixListener::bind(address)?, SocketFile(address.into())));
        }
        let mut candidates: Vec<SocketAddr> = match address.strip_prefix(':').map(str::parse) {
            Some(Ok(port)) if network == Network::Tcp => {
                let listener = terrane_net::listen((Ipv6Addr::UNSPECIFIED, port).into())?;
                return TcpListener::from_std(listener).map(Self::Tcp);
            }
            Some(Ok(port)) => vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()],
            _ => {
                let mut resolved: Vec<_> = lookup_host(address).await?.collect();
                resolved.sort_by_key(SocketAddr::is_ipv6);
                // Like Go, `tcp` listens on one address of a name, and prefers IPv4.
                if network == Network::Tcp {
                    resolved.truncate(1);
                }
                resolved
            }
        };
        candidates.retain(|address| network == Network::Tcp || address.is_ipv4() == (network == Network::Tcp4));
        TcpListener::bind(candidates.as_slice()).await.map(Self::Tcp)
    }

    pub(crate) fn address(&self) -> io::Result<String> {
        match self {
            Self::Tcp(listener) => Ok(listener.local_addr()?.to_string()),
            Self::Unix(_, file) => Ok(file.0.display().to_string()),
        }
    }
}
