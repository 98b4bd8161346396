//! `terrane function`.

use std::path::PathBuf;

use clap::Args;
use terrane_cli::Status;
use terrane_function::{Network, Security, Server, ServerOptions};
use terrane_run::model::Diagnostic;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;

use crate::service::{end_signal, log_json, status_of};

const CANNOT_SERVE: &str = "Cannot serve the function";

#[derive(Args)]
pub(crate) struct Function {
    /// tcp, tcp4, tcp6 or unix
    #[arg(long, default_value = "tcp")]
    network: Network,

    /// HOST:PORT, :PORT for every interface, or a Unix socket's path
    #[arg(long, default_value = ":9443")]
    address: String,

    /// Holds tls.crt, tls.key, and the clients' authority ca.crt [default: $TLS_SERVER_CERTS_DIR]
    #[arg(long, visible_alias = "tls-server-certs-dir", value_name = "DIR")]
    tls_certs_dir: Option<PathBuf>,

    /// Serve anyone, in plain text
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    insecure: Option<bool>,

    /// Refuse larger requests
    #[arg(long, default_value_t = 4, value_name = "MIB", value_parser = clap::value_parser!(u16).range(1..4096))]
    max_recv_message_size: u16,

    /// Log every call
    #[arg(short, long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    debug: Option<bool>,
}

impl Function {
    pub(super) async fn run(self) -> Status {
        status_of(self.serve().await.map(|()| Status::Success))
    }

    async fn serve(self) -> Result<(), Diagnostic> {
        let directory = self.tls_certs_dir.or_else(|| std::env::var_os("TLS_SERVER_CERTS_DIR").map(PathBuf::from));
        let mut settings = ServerOptions::new(match directory {
            _ if self.insecure == Some(true) => Security::Insecure,
            Some(directory) if !directory.as_os_str().is_empty() => Security::MutualTls(directory),
            _ => {
                let detail = "Name the certificates' directory with --tls-certs-dir or TLS_SERVER_CERTS_DIR, or pass \
                              --insecure to serve anyone in plain text.";
                return Err(Diagnostic::error(CANNOT_SERVE, detail));
            }
        });
        settings.network = self.network;
        settings.address = self.address;
        settings.max_request_bytes = usize::from(self.max_recv_message_size) << 20;

        let level = if self.debug == Some(true) { LevelFilter::DEBUG } else { LevelFilter::INFO };
        // tonic's server logs failed handshakes. Other libraries are left out, as they could log what a request holds.
        let targets = Targets::new().with_target("terrane", level).with_target("tonic::transport::server", level);
        log_json(targets);

        let shutdown_signal = end_signal()?;
        let stop = async {
            shutdown_signal.await;
            tracing::info!("stopping");
        };
        let server = Server::bind(settings).await.map_err(|error| Diagnostic::from_error(CANNOT_SERVE, &error))?;
        tracing::info!(address = server.address(), "listening");
        server.serve(Box::pin(stop)).await.map_err(|error| Diagnostic::from_error(CANNOT_SERVE, &error))
    }
}
