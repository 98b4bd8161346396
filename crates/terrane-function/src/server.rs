//! The server's start, connections and end.

use std::convert::Infallible;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use futures_util::{FutureExt, stream};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::sleep;
use tonic::transport::server::Connected;
use tonic::transport::{self, Certificate, Identity, ServerTlsConfig};

use crate::listen::{Listener, Network};
use crate::service::Function;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(20);
/// How long calls under way may take to finish. A client that is silent would otherwise hold the server for ever.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
/// After a failure to accept, which mostly means that there are no file descriptors left.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// A request of the usual size limit then arrives without waiting for the server, in few frames.
const WINDOW_BYTES: u32 = 4 << 20;
/// With the size limit, this bounds the memory that one connection can take. Further calls wait in the client.
const CALLS_PER_CONNECTION: u32 = 128;

/// Where and how to serve.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ServerOptions {
    /// The kind of socket.
    pub network: Network,
    /// `HOST:PORT`, `:PORT` for every interface, or a Unix socket's path.
    pub address: String,
    /// Who may call.
    pub security: Security,
    /// A larger request is refused before it is read.
    pub max_request_bytes: usize,
}

impl ServerOptions {
    /// What Crossplane expects of a function: port 9443 on every interface, and requests of up to 4 MiB.
    pub fn new(security: Security) -> Self {
        Self { network: Network::Tcp, address: ":9443".to_owned(), security, max_request_bytes: 4 << 20 }
    }
}

/// Who may call.
#[derive(Clone, Debug)]
pub enum Security {
    /// Anyone, in plain text.
    Insecure,
    /// Clients with a certificate that the directory's `ca.crt` vouches for. The server shows `tls.crt`, with `tls.key`.
    MutualTls(PathBuf),
}

/// Why the server did not start, or stopped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// One of the three TLS files is unreadable.
    #[error("failed to read {}", .0.display())]
    Read(PathBuf, #[source] io::Error),
    /// The TLS files are not a certificate, its key and an authority.
    #[error("failed to use tls.crt, tls.key and ca.crt of {}", .0.display())]
    Tls(PathBuf, #[source] transport::Error),
    /// The address is malformed or taken.
    #[error("failed to listen on {0:?}")]
    Listen(String, #[source] io::Error),
    /// Serving failed.
    #[error("failed to serve")]
    Serve(#[source] transport::Error),
}

/// A server that is listening.
pub struct Server {
    transport: transport::Server,
    function: Function,
    listener: Listener,
    address: String,
}

impl Server {
    /// Reads the certificates and opens the socket.
    pub async fn bind(options: ServerOptions) -> Result<Self, Error> {
        let mut transport = transport::Server::builder()
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(WINDOW_BYTES)
            .max_frame_size(WINDOW_BYTES)
            .max_concurrent_streams(CALLS_PER_CONNECTION);
        if let Security::MutualTls(directory) = options.security {
            transport = transport.tls_config(tls(&directory)?).map_err(|cause| Error::Tls(directory, cause))?;
        }
        let refuse = |cause| Error::Listen(options.address.clone(), cause);
        let listener = Listener::bind(options.network, &options.address).await.map_err(refuse)?;
        let address = listener.address().map_err(refuse)?;
        Ok(Self { transport, function: Function { max_request_bytes: options.max_request_bytes }, listener, address })
    }

    /// The address in use, with the port that the system chose if it was 0.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Serves until `stop` completes, and then lets the calls under way finish, for five seconds at most.
    pub fn serve(self, stop: LocalBoxFuture<'_, ()>) -> LocalBoxFuture<'_, Result<(), Error>> {
        // Boxed, so that the server is compiled in this crate, which is optimised for speed.
        Box::pin(self.serve_until(stop))
    }

    async fn serve_until(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        match &self.listener {
            Listener::Tcp(listener) => {
                let accept = || async {
                    let (connection, _) = listener.accept().await?;
                    connection.set_nodelay(true).map(|()| connection)
                };
                serve(self.transport, self.function, accept, stop).await
            }
            Listener::Unix(listener, _) => {
                let accept = || async { Ok(listener.accept().await?.0) };
                serve(self.transport, self.function, accept, stop).await
            }
        }
    }
}

async fn serve<Connection, Accepted>(
    transport: transport::Server,
    function: Function,
    accept: impl Fn() -> Accepted,
    stop: impl Future<Output = ()>,
) -> Result<(), Error>
where
    Connection: AsyncRead + AsyncWrite + Connected + Unpin + Send + 'static,
    Accepted: Future<Output = io::Result<Connection>>,
{
    let connections = stream::unfold((), |()| async {
        loop {
            match accept().await {
                Ok(connection) => return Some((Ok::<_, Infallible>(connection), ())),
                Err(error) => tracing::warn!(%error, "failed to accept a connection"),
            }
            sleep(ACCEPT_PAUSE).await;
        }
    });
    let stop = stop.shared();
    tokio::select! {
        served = transport.serve_with_incoming_shutdown(function, connections, stop.clone()) => served.map_err(Error::Serve),
        () = stop.then(|()| sleep(DRAIN_TIMEOUT)) => Ok(()),
    }
}

fn tls(directory: &Path) -> Result<ServerTlsConfig, Error> {
    let read = |name| std::fs::read(directory.join(name)).map_err(|cause| Error::Read(directory.join(name), cause));
    let identity = Identity::from_pem(read("tls.crt")?, read("tls.key")?);
    let authority = Certificate::from_pem(read("ca.crt")?);
    Ok(ServerTlsConfig::new().identity(identity).client_ca_root(authority).timeout(HANDSHAKE_TIMEOUT))
}
