//! The `exec` program of a kubeconfig.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::path::Path;

use kube::config::ExecConfig;

/// kube sets this before it drops variables, so dropping it would take it from the program.
const REQUEST: &str = "KUBERNETES_EXEC_INFO";

/// Gives the program `environment` in place of the process's, and has a relative path to it start from `directory`.
pub fn confine(exec: &mut ExecConfig, environment: &BTreeMap<OsString, OsString>, directory: &Path) {
    let given = environment.iter().filter_map(|(name, value)| {
        Some(HashMap::from([("name".into(), name.to_str()?.to_owned()), ("value".into(), value.to_str()?.to_owned())]))
    });
    let all: Vec<_> = given.chain(exec.env.take().into_iter().flatten()).collect();
    let is_kept = |name: &String| name == REQUEST || all.iter().any(|pair| pair.get("name") == Some(name));
    let inherited = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    exec.drop_env = Some(inherited.filter(|name| !is_kept(name)).collect());
    exec.env = Some(all);
    if let Some(command) = exec.command.as_mut().filter(|command| command.contains('/')) {
        *command = directory.join(&command).to_string_lossy().into_owned();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_gets_the_variables_and_the_directory_of_the_run() {
        let [by_path, by_name] = ["bin/login", "login"].map(|command| {
            let mut exec = ExecConfig { command: Some(command.into()), ..ExecConfig::default() };
            confine(&mut exec, &[("PATH".into(), "/tenant".into())].into(), Path::new("/run"));
            exec
        });

        assert_eq!([by_path.command.unwrap(), by_name.command.unwrap()], ["/run/bin/login", "login"]);
        assert_eq!(by_name.env.unwrap()[0]["value"], "/tenant");
        let dropped = by_name.drop_env.unwrap();
        assert!(dropped.contains(&"CARGO_PKG_NAME".into()) && !dropped.contains(&"PATH".into()));
    }
}
