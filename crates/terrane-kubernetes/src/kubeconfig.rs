//! From a provider's configuration to a client, with nothing taken from the process's own environment.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hyper_util::client::proxy::matcher::Matcher;
use kube::config::{ExecConfig, KubeConfigOptions, Kubeconfig, KubeconfigError};
use terrane_model::Diagnostic;
use terrane_model::value::Value;

use crate::Options;

const INVALID: &str = "Invalid Kubernetes configuration";

/// A client, and its server's address for messages.
pub(crate) async fn client(settings: &Value, options: &Options) -> Result<(kube::Client, String), Diagnostic> {
    let setting = |name| settings.get(name).and_then(Value::as_str).filter(|text| !text.is_empty());
    let kubeconfig = match setting("kubeconfig_content") {
        Some(text) => Kubeconfig::from_yaml(text).map_err(|error| invalid("The inline kubeconfig", &error))?,
        None => merged(&paths(setting("kubeconfig_paths"), options))?,
    };
    let context = setting("context").map(String::from).or_else(|| kubeconfig.current_context.clone());
    let names_proxy = names_proxy(&kubeconfig, context.as_deref());
    let choice = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    let config = kube::Config::from_custom_kubeconfig(kubeconfig, &choice).await;
    let mut config = config.map_err(|error| invalid("The kubeconfig", &error))?;
    config.default_retry = false;
    config.connect_timeout = Some(Duration::from_secs(10));
    if !names_proxy {
        config.proxy_url = proxy(&config.cluster_url, options)?;
    }
    if let Some(exec) = &mut config.auth_info.exec {
        give_environment(exec, options);
    }

    let server = config.cluster_url.to_string();
    // Building a client runs its credential plugin.
    match tokio::task::spawn_blocking(|| kube::Client::try_from(config).map_err(Box::new)).await {
        Ok(Ok(client)) => Ok((client, server)),
        Ok(Err(error)) => Err(Diagnostic::error(INVALID, format!("No client can be made for {server}: {error}."))),
        Err(error) => Err(Diagnostic::from_error(INVALID, &error)),
    }
}

fn variable<'a>(options: &'a Options, name: &str) -> Option<&'a OsStr> {
    options.environment.get(OsStr::new(name)).map(|value| value.as_os_str()).filter(|value| !value.is_empty())
}

fn paths(list: Option<&str>, options: &Options) -> Vec<PathBuf> {
    let named: Vec<_> = match list {
        Some(list) => std::env::split_paths(list).filter(|path| !path.as_os_str().is_empty()).collect(),
        None => variable(options, "HOME").map(|home| Path::new(home).join(".kube/config")).into_iter().collect(),
    };
    named.into_iter().map(|path| options.directory.join(path)).collect()
}

/// As with kubectl, files that do not exist are passed over, and the first to define something wins.
fn merged(paths: &[PathBuf]) -> Result<Kubeconfig, Diagnostic> {
    if !paths.iter().any(|path| path.exists()) {
        let places: Vec<_> = paths.iter().map(|path| format!(" at {}", path.display())).collect();
        let detail = format!("There is no kubeconfig{}. Set KUBECONFIG to the path of one.", places.join(" or"));
        return Err(Diagnostic::error(INVALID, detail));
    }
    paths.iter().filter(|path| path.exists()).try_fold(Kubeconfig::default(), |all, path| {
        let all = Kubeconfig::read_from(path).and_then(|next| all.merge(next));
        all.map_err(|error| invalid(&format!("The kubeconfig {}", path.display()), &error))
    })
}

fn invalid(what: &str, error: &KubeconfigError) -> Diagnostic {
    let detail = match error {
        // The parser's own message quotes the text, credentials and all.
        KubeconfigError::Parse(error) => {
            let line = error.location().map(|place| format!(" at line {}", place.line())).unwrap_or_default();
            format!("{what} is malformed{line}.")
        }
        KubeconfigError::LoadContext(name) => format!("{what} has no context named {name:?}."),
        _ => format!("{what} cannot be used: {error}."),
    };
    Diagnostic::error(INVALID, detail)
}

fn names_proxy(kubeconfig: &Kubeconfig, context: Option<&str>) -> bool {
    let url = || {
        let context = kubeconfig.contexts.iter().find(|named| Some(&*named.name) == context)?.context.as_ref()?;
        kubeconfig.clusters.iter().find(|named| named.name == context.cluster)?.cluster.as_ref()?.proxy_url.as_ref()
    };
    url().is_some_and(|url| !url.is_empty())
}

/// The proxy that the environment asks for. As with kubectl, loopback needs none.
fn proxy(server: &http::Uri, options: &Options) -> Result<Option<http::Uri>, Diagnostic> {
    let setting = |name: &str| variable(options, name).or_else(|| variable(options, &name.to_lowercase()))?.to_str();
    let Some(url) = setting("HTTPS_PROXY") else { return Ok(None) };
    let url = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
    let direct = format!("localhost,127.0.0.0/8,::1,{}", setting("NO_PROXY").unwrap_or_default());
    let applies = Matcher::builder().https(url.clone()).no(direct).build().intercept(server).is_some();
    applies.then(|| url.parse()).transpose().map_err(|_| Diagnostic::error(INVALID, "HTTPS_PROXY is not a URL."))
}

/// kube starts a plugin with the process's environment, so each variable of that is overridden or dropped.
fn give_environment(exec: &mut ExecConfig, options: &Options) {
    let given = options.environment.iter().filter_map(|(name, value)| {
        Some(HashMap::from([("name".into(), name.to_str()?.to_owned()), ("value".into(), value.to_str()?.to_owned())]))
    });
    let all: Vec<_> = given.chain(exec.env.take().into_iter().flatten()).collect();
    let kept = |name: &String| name == "KUBERNETES_EXEC_INFO" || all.iter().any(|pair| pair.get("name") == Some(name));
    let inherited = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    exec.drop_env = Some(inherited.filter(|name| !kept(name)).collect());
    exec.env = Some(all);
}
