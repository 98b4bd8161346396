//! Does for Terraform's Job what a request's pins and offered variables do for terrane's.
//!
//! The Job gives no report, so its containers leave the commit and the providers' versions as their termination
//! messages.

use std::collections::BTreeMap;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::ListParams;
use terrane_run::fetch::LockFile;

use super::inputs::Inputs;
use super::pass::Pass;
use crate::Error;
use crate::execution::{EnvValue, Form, Pins, RunRequest, Slot, Source, TF_VAR};

pub(super) const GIT_CONTAINER: &str = "git-configuration";
pub(super) const INIT_CONTAINER: &str = "terraform-init";
/// Where Kubernetes looks for a container's termination message.
pub(super) const TERMINATION_LOG: &str = "/dev/termination-log";

/// Its arguments are the file for its termination message, and then `SOURCE VERSION` for each provider. Terraform can
/// only upgrade all providers at once, so one whose version it refuses is left out of a second try.
const INIT: &str = r#"words=$1; shift; set -f
lock() {
  for pin; do
    case $said in *"locked provider $pin does not match"*) ;; *) printf 'provider "%s" {\n  version = "%s"\n}\n' $pin ;; esac
  done > .terraform.lock.hcl
}
said=; lock "$@"
if said=$(terraform init -no-color -input=false 2>&1); then echo "$said"
else said=$(echo $said); lock "$@"; terraform init -no-color -input=false || exit; fi
grep -E '^(provider |  version |[}])' .terraform.lock.hcl > "$words" || true"#;

/// Its arguments are Terraform's. Each `-var` stays only if a `.tfvars` file may set its variable and the module
/// declares that, as Terraform refuses any other. Unlike some shells, Bash passes on variables whose names have dashes.
const RUN: &str = r#"kept=()
for argument; do
  if [[ $argument == -var=* ]]; then
    name=${argument#-var=}; name=${name%%=*}
    grep -qswF -- "$name" terraform.tfvars terraform.tfvars.json ./*.auto.tfvars ./*.auto.tfvars.json || continue
    grep -qsE "^[[:space:]]*variable[[:space:]]+\"?$name[\"[:space:]{]" ./*.tf || grep -qsF "\"$name\"" ./*.tf.json || continue
  fi
  kept+=("$argument")
done
exec terraform "${kept[@]}""#;

/// Keeps the kubelet from replacing `$(NAME)`.
pub(super) fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

pub(super) fn init_command(request: &RunRequest) -> Vec<String> {
    let text = request.pins.as_ref().and_then(|pins| pins.lock_file.as_deref());
    let mut versions = BTreeMap::new();
    for (source, locked) in LockFile::parse(text.unwrap_or_default()).unwrap_or_default().0 {
        if let Some(renamed) = source.in_terraform_registry() {
            versions.insert(renamed, locked.version);
        } else {
            versions.entry(source).or_insert(locked.version);
        }
    }
    let pins = versions.iter().map(|(source, version)| format!("{source} {version}"));
    ["sh".into(), "-c".into(), literal(INIT), "sh".into(), TERMINATION_LOG.into()].into_iter().chain(pins).collect()
}

/// Terraform with `arguments`. Only a repository can have a `.tfvars` file, and only `-var` wins over one.
pub(super) fn run_command(request: &RunRequest, arguments: &[&str]) -> Vec<String> {
    let arguments = arguments.iter().map(|argument| argument.to_string());
    if request.offered.is_empty() || !matches!(request.source, Source::Git { .. }) {
        return ["terraform".into()].into_iter().chain(arguments).collect();
    }
    // The kubelet fills the values in, so none is in the Pod's spec.
    let variables = request.offered.keys().map(|name| format!("-var={name}=$({TF_VAR}{name})"));
    ["bash".into(), "-c".into(), literal(RUN), "bash".into()].into_iter().chain(arguments).chain(variables).collect()
}

impl Inputs {
    /// Terraform reads JSON as an expression, in whose strings `${` and `%{` begin templates. An escape that both
    /// languages have keeps them text.
    pub(super) fn without_templates(mut self) -> Self {
        for (name, _) in self.request.offered.iter().filter(|(_, form)| **form == Form::Json) {
            if let Some(EnvValue::Text(text)) = self.request.environment.get_mut(&format!("{TF_VAR}{name}")) {
                *text = text.replace("${", "\\u0024{").replace("%{", "\\u0025{");
            }
        }
        self
    }
}

impl Pass<'_> {
    /// What the Job in `slot` has fetched, as far as its Pod still tells.
    pub(super) async fn fetched_by_terraform(&self, slot: &Slot) -> Result<Pins, Error> {
        let Some(job) = self.objects::<Job>(&slot.namespace).get(&slot.name).await? else { return Ok(Pins::default()) };
        let selector = format!("batch.kubernetes.io/controller-uid={}", job.uid().unwrap_or_default());
        let pods = self.objects::<Pod>(&slot.namespace);
        let listed =
            pods.ask("list the Pods of", &slot.name, pods.api.list(&ListParams::default().labels(&selector))).await?;
        let termination_message = |name: &str| {
            let statuses = listed.items.iter().filter_map(|pod| pod.status.as_ref()?.init_container_statuses.as_ref());
            let ends =
                statuses.flatten().filter(|it| it.name == name).filter_map(|it| it.state.as_ref()?.terminated.as_ref());
            ends.filter(|end| end.exit_code == 0).find_map(|end| end.message.as_deref())
        };
        let is_commit = |text: &&str| !text.is_empty() && text.chars().all(|c| c.is_ascii_hexdigit());
        Ok(Pins {
            revision: termination_message(GIT_CONTAINER).map(str::trim).filter(is_commit).map(String::from),
            lock_file: termination_message(INIT_CONTAINER)
                .filter(|text| LockFile::parse(text).is_ok())
                .map(String::from),
            ..Pins::default()
        })
    }
}
