//! Runs `local-exec` commands.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};

use async_trait::async_trait;
use terrane_model::{LocalExec, Shell, ShellError};
use terrane_plugin::open_files;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::unix::pipe::Receiver;
use tokio::process::Command;

/// Output without line ends is passed on in pieces of this size.
const LONGEST_LINE: u64 = 64 * 1024;

/// Runs commands on this machine.
pub struct LocalShell {
    /// Where a command starts, and what its `working_dir` is relative to.
    pub directory: PathBuf,
    /// A command's whole environment, before its own `environment` is added.
    pub environment: BTreeMap<OsString, OsString>,
}

#[async_trait]
impl Shell for LocalShell {
    async fn run(&self, exec: &LocalExec, output: &(dyn Fn(String) + Send + Sync)) -> Result<(), ShellError> {
        let status = self.execute(exec, output).await.map_err(ShellError::Start)?;
        match status.code() {
            Some(0) => Ok(()),
            Some(code) => Err(ShellError::ExitCode(code)),
            None => Err(ShellError::Signal(status)),
        }
    }
}

impl LocalShell {
    async fn execute(&self, exec: &LocalExec, output: &(dyn Fn(String) + Send + Sync)) -> io::Result<ExitStatus> {
        let arguments = exec.arguments();
        // One pipe for both streams keeps their lines in order.
        let (reader, writer) = io::pipe()?;
        let mut child = open_files::with_original_limit(&mut Command::new(arguments[0]))
            .args(&arguments[1..])
            .current_dir(self.directory.join(exec.working_dir.as_deref().unwrap_or_default()))
            .env_clear()
            .envs(&self.environment)
            .envs(&exec.environment)
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .kill_on_drop(true)
            .spawn()?;
        let mut reader = BufReader::new(Receiver::from_owned_fd(reader.into())?);
        let mut line = Vec::new();
        while (&mut reader).take(LONGEST_LINE).read_until(b'\n', &mut line).await? > 0 {
            output(String::from_utf8_lossy(&line).trim_end_matches(['\n', '\r']).to_owned());
            line.clear();
        }
        child.wait().await
    }
}
