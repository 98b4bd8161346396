//! Cloning a repository with the `git` program, which knows the user's keys, helpers and rewrites.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Url;
use tempfile::NamedTempFile;

use super::address::Remote;
use crate::{Environment, disk, http};

/// Git sets these for a hook, and they would turn our commands on the user's own repository.
const OF_ANOTHER_REPOSITORY: [&str; 13] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_REPLACE_REF_BASE",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

struct Git<'a> {
    environment: &'a Environment,
    /// As Git is given it, which need not be a URL.
    url: String,
    key: Option<NamedTempFile>,
    directory: &'a Path,
}

/// Makes the directory `target` a checkout of `remote`, with its submodules, and returns its commit. A `commit`
/// takes the place of the ref.
pub(super) fn clone(
    remote: &Remote,
    commit: Option<&str>,
    target: &Path,
    environment: &Environment,
) -> io::Result<String> {
    let reference = commit.map(String::from).or_else(|| remote.parameter("ref"));
    if reference.as_ref().is_some_and(|reference| reference.starts_with('-')) {
        return Err(io::Error::other("a ref cannot begin with a dash"));
    }
    let depth = remote.parameter("depth").map(|depth| depth.parse::<u32>()).transpose();
    let depth = depth.map_err(|_| io::Error::other("depth must be a whole number"))?;
    let depth = match (depth, commit) {
        (Some(depth @ 1..), None) => Some(format!("--depth={depth}")),
        _ => None,
    };
    let key = remote.parameter("sshkey").as_deref().map(key_file).transpose()?;
    let url = super::download::without(&remote.url, &["ref", "depth", "sshkey"]);
    std::fs::create_dir(target)?;
    let git = Git { environment, url: url.into(), key, directory: target };

    // A shallow clone has to be of the ref itself, which therefore cannot be a commit.
    let branch = match (&reference, &depth) {
        (Some(reference), Some(_)) => Some(format!("--branch={reference}")),
        _ => None,
    };
    let options = depth.iter().chain(&branch).map(String::as_str);
    git.run("clone", options.chain(["--", git.url.as_str(), "."]))?;
    if branch.is_none()
        && let Some(reference) = reference
    {
        git.run("checkout", [reference.as_str(), "--"])?;
    }
    git.complete(depth.as_deref())?;
    git.run("rev-parse", ["HEAD"])
}

/// Makes the new directory `target` a checkout of `revision`, or else of the default branch, and returns its commit.
///
/// `url` is anything that Git takes. This blocks, and must run on one of a Tokio runtime's blocking threads.
pub fn check_out(url: &str, revision: Option<&str>, target: &Path, environment: &Environment) -> io::Result<String> {
    if revision.is_some_and(|revision| revision.starts_with('-')) {
        return Err(io::Error::other("a ref cannot begin with a dash"));
    }
    std::fs::create_dir(target)?;
    let git = Git { environment, url: url.into(), key: None, directory: target };
    git.run("clone", ["--", url, "."])?;
    if let Some(revision) = revision {
        git.run("checkout", ["--detach", revision, "--"])?;
    }
    git.complete(None)?;
    git.run("rev-parse", ["HEAD"])
}

fn key_file(encoded: &str) -> io::Result<NamedTempFile> {
    // In a query, a plus sign that was not escaped reads as a space.
    let key =
        BASE64_STANDARD.decode(encoded.replace(' ', "+")).map_err(|_| io::Error::other("sshkey is not Base64"))?;
    let mut file = NamedTempFile::new()?;
    file.write_all(&key)?;
    Ok(file)
}

impl Git<'_> {
    /// Checks out the submodules, and refuses links that lead out of the checkout.
    fn complete(&self, depth: Option<&str>) -> io::Result<()> {
        if self.directory.join(".gitmodules").exists() {
            self.run("submodule", ["update", "--init", "--recursive"].into_iter().chain(depth))?;
        }
        disk::confine_links(self.directory)
    }

    /// Runs `git VERB`, and returns what it printed. An error has its standard error, without credentials.
    fn run<'a>(&self, verb: &str, arguments: impl IntoIterator<Item = &'a str>) -> io::Result<String> {
        let mut command = self.environment.command("git");
        command.args([verb, "--quiet"]).args(arguments).current_dir(self.directory);
        for name in OF_ANOTHER_REPOSITORY {
            command.env_remove(name);
        }
        if self.environment.is_confined && self.environment.get("GIT_ALLOW_PROTOCOL").is_none() {
            command.env("GIT_ALLOW_PROTOCOL", "git:http:https:ssh");
        }
        if let Some(key) = &self.key {
            // A shell reads this command, so the path goes in a variable.
            let mut ssh = OsString::from(self.environment.get("GIT_SSH_COMMAND").unwrap_or(OsStr::new("ssh")));
            ssh.push(" -i \"$TERRANE_SSH_KEY\"");
            command.env("GIT_SSH_COMMAND", ssh).env("TERRANE_SSH_KEY", key.path());
        }
        if !self.environment.watcher.is_interactive() {
            command.env("GIT_TERMINAL_PROMPT", "0").env("GCM_INTERACTIVE", "never");
            if self.environment.get("SSH_ASKPASS").is_none() {
                // This fails ssh's questions, and leaves the user's core.sshCommand in force.
                command.env("SSH_ASKPASS", "false").env("SSH_ASKPASS_REQUIRE", "force");
            }
        }
        let unstarted =
            |error| io::Error::other(format!("the git program, which must be on PATH, cannot be run: {error}"));
        let output = self.environment.wait(async { command.output().await.map_err(unstarted) })?;
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned());
        }
        let mut stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        if let Ok(url) = Url::parse(&self.url) {
            stderr = stderr.replace(&self.url, &http::shown(&url));
            // Over HTTP, a user's name without a password is a token.
            let user = Some(url.username()).filter(|user| !user.is_empty() && url.scheme() != "ssh");
            if let Some(secret) = url.password().or(user) {
                stderr = stderr.replace(&format!("{secret}@"), "redacted@");
            }
        }
        // Indented lines are not wrapped, so tools that retry on Git's words find them whole.
        let stderr = stderr.trim().trim_end_matches('.').replace('\n', "\n  ");
        Err(io::Error::other(format!("git {verb} failed:\n  {stderr}")))
    }
}
