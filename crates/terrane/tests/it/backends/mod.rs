//! Backends, with a stand-in for an HTTP server.

mod http;
mod init;
mod rescue;
