//! The options that several commands share.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, ArgMatches, Args, FromArgMatches};
use terrane_run::ids::parse_address;
use terrane_run::model::{Diagnostic, InstanceAddr, Mode, PlanMode, PlanOptions, TargetAddr};
use terrane_run::render::Sensitive;
use terrane_run::store::Purpose;
use terrane_run::{ClusterOptions, Context, DeprecationWarnings, Locking, VariableArgument};

pub use crate::json_options::{Document, JsonOptions};
use crate::profile::ProfileOptions;
use crate::target_file;

const CLUSTER: &str = "Options for Kubernetes objects";
/// Only the first page of the help lists these.
pub(crate) const EVERY_COMMAND: &str = "Options after any command";

/// The options of every command.
#[derive(Args)]
pub struct GeneralOptions {
    /// Work in this directory
    #[arg(long, value_name = "DIR")]
    pub(crate) chdir: Option<PathBuf>,

    /// Print no colour
    #[arg(long, global = true)]
    pub(crate) no_color: bool,

    #[command(flatten)]
    pub(crate) text: TextOptions,

    /// Which modules' deprecated variables, outputs and attributes get warnings: module:all, module:local or module:none
    #[arg(long, global = true, value_name = "WHICH", value_parser = parse_deprecation, help_heading = EVERY_COMMAND)]
    pub(crate) deprecation: Vec<DeprecationWarnings>,
}

fn parse_deprecation(text: &str) -> Result<DeprecationWarnings, &'static str> {
    match text {
        "module:all" => Ok(DeprecationWarnings::All),
        "module:local" => Ok(DeprecationWarnings::Local),
        "module:none" => Ok(DeprecationWarnings::None),
        _ => Err("expected module:all, module:local or module:none"),
    }
}

/// How much of what happens is shown to people.
#[derive(Args, Clone, Copy)]
pub(crate) struct TextOptions {
    /// Do not show the progress of operations
    #[arg(long, switch = false, global = true, help_heading = EVERY_COMMAND)]
    pub(crate) concise: bool,

    /// Show only the titles and places of warnings, unless there are errors too
    #[arg(long, switch = false, global = true, help_heading = EVERY_COMMAND)]
    pub(crate) compact_warnings: bool,

    /// Show every warning, and not only the first of those with one title
    #[arg(long, switch = true, global = true, help_heading = EVERY_COMMAND)]
    pub(crate) consolidate_warnings: bool,

    /// Show only the first of the errors with one title
    #[arg(long, switch = false, global = true, help_heading = EVERY_COMMAND)]
    pub(crate) consolidate_errors: bool,
}

/// `-show-sensitive`.
#[derive(Args)]
pub struct ShowSensitive {
    /// Show sensitive values in the text too
    #[arg(long, switch = false)]
    show_sensitive: bool,
}

impl ShowSensitive {
    /// What the user has asked for.
    pub fn choice(&self) -> Sensitive {
        if self.show_sensitive { Sensitive::Shown } else { Sensitive::Hidden }
    }
}

/// Makes an option a switch that can also be written `-name=true` or `-name=false`.
pub trait Switch {
    /// `default` holds unless the option is given. Its description is of the other value, as that is what users type.
    fn switch(self, default: bool) -> Self;
}

impl Switch for Arg {
    fn switch(self, default: bool) -> Self {
        self.action(ArgAction::Set)
            .required(false)
            .num_args(0..=1)
            .require_equals(true)
            .value_name("BOOL")
            .value_parser(BoolishValueParser::new())
            .default_value(if default { "true" } else { "false" })
            .default_missing_value("true")
    }
}

/// `-var` and `-var-file`, whose order decides which value wins.
#[derive(Clone, Default)]
pub struct Variables(pub Vec<VariableArgument>);

impl Args for Variables {
    fn augment_args(command: clap::Command) -> clap::Command {
        let option = |name: &'static str| Arg::new(name).long(name).action(ArgAction::Append);
        command
            .arg(option("var").value_name("NAME=VALUE").help("Set a root variable"))
            .arg(option("var-file").value_name("FILE").help("Set root variables from a file"))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Variables {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |name| {
            matches.indices_of(name).into_iter().flatten().zip(matches.get_many::<String>(name).into_iter().flatten())
        };
        let assignments = given("var").map(|(index, text)| (index, VariableArgument::Assignment(text.clone())));
        let mut all: Vec<_> = assignments
            .chain(given("var-file").map(|(index, path)| (index, VariableArgument::File(path.into()))))
            .collect();
        all.sort_by_key(|(index, _)| *index);
        Ok(Self(all.into_iter().map(|(_, argument)| argument).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|more| self.0.extend(more.0))
    }
}

/// Whether and how to lock the state.
#[derive(Args)]
pub struct LockOptions {
    /// Do not lock the state, at the risk of two runs writing at once
    #[arg(long, switch = true)]
    lock: bool,

    /// How long to wait for the lock, such as 30s or 5m
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "0s")]
    lock_timeout: Duration,
}

impl LockOptions {
    /// How to lock for `purpose`.
    pub fn locking(&self, purpose: Purpose) -> Locking {
        if self.lock { Locking::Wait { purpose, timeout: self.lock_timeout } } else { Locking::Off }
    }
}

/// Reads `30s`, `5m` and the like.
pub fn duration(text: &str) -> Result<Duration, InvalidDuration> {
    let parsed = if text == "0" { Ok(jiff::SignedDuration::ZERO) } else { text.parse::<jiff::SignedDuration>() };
    parsed.ok().and_then(|signed| signed.try_into().ok()).ok_or(InvalidDuration)
}

/// A text that is no duration, or a negative one.
#[derive(Debug, thiserror::Error)]
#[error("write a duration such as 30s or 5m")]
pub struct InvalidDuration;

/// How `plan`, `apply` and `destroy` go about their work.
#[derive(Args)]
pub struct RunOptions {
    /// Whether and how to lock the state.
    #[command(flatten)]
    pub lock: LockOptions,

    /// Never ask for missing variables
    #[arg(long, switch = true)]
    pub input: bool,

    /// Whether it speaks to programs.
    #[command(flatten)]
    pub json: JsonOptions,

    /// The most objects to work on at once [default: 10, and for reads what the cloud takes]
    #[arg(long, value_name = "N")]
    pub parallelism: Option<NonZeroUsize>,

    #[command(flatten)]
    pub(crate) sensitive: ShowSensitive,

    #[command(flatten)]
    pub(crate) profile: ProfileOptions,

    #[command(flatten)]
    cluster: KubernetesOptions,
}

impl RunOptions {
    pub(crate) fn configure(&self, context: &mut Context) {
        context.parallelism = self.parallelism.or(context.parallelism);
        context.cluster = self.cluster.options();
    }
}

/// What a plan aims at.
#[derive(Args)]
pub struct PlanFlags {
    /// Plan to delete every object
    #[arg(long, switch = false)]
    pub destroy: bool,

    /// Only bring the state up to date with the objects
    #[arg(long, switch = false)]
    pub refresh_only: bool,

    /// Trust the state instead of reading the objects
    #[arg(long, switch = true)]
    refresh: bool,

    /// Read only the objects that would change, and what they need
    #[arg(long, switch = false)]
    minimal_refresh: bool,

    /// Replace this instance even if nothing requires it
    #[arg(long, value_name = "ADDRESS", value_parser = parse_address::<InstanceAddr>)]
    replace: Vec<InstanceAddr>,

    /// Plan only this resource or module, and what it needs
    #[arg(long, value_name = "ADDRESS", value_parser = parse_address::<TargetAddr>, conflicts_with_all = EXCLUSIONS)]
    target: Vec<TargetAddr>,

    /// Take a -target from each line of this file
    #[arg(long, value_name = "FILE", conflicts_with_all = EXCLUSIONS)]
    target_file: Vec<PathBuf>,

    /// Leave out this resource or module, and what needs it
    #[arg(long, value_name = "ADDRESS", value_parser = parse_address::<TargetAddr>)]
    exclude: Vec<TargetAddr>,

    /// Take an -exclude from each line of this file
    #[arg(long, value_name = "FILE")]
    exclude_file: Vec<PathBuf>,

    /// The action that is run in the place of any change. Only modules have actions, so the command sets it.
    #[arg(skip)]
    pub invoke: Option<TargetAddr>,
}

const EXCLUSIONS: [&str; 2] = ["exclude", "exclude_file"];

impl PlanFlags {
    /// Fails if the options contradict each other. Their files are looked for in `directory`.
    pub fn options(&self, directory: &Path) -> Result<PlanOptions, Diagnostic> {
        let mode = match (self.destroy, self.refresh_only) {
            (true, true) => return Err(incompatible("A plan cannot both destroy and only refresh. Choose one.")),
            (true, _) => PlanMode::Destroy,
            (_, true) => PlanMode::RefreshOnly,
            _ => PlanMode::Normal,
        };
        let options = PlanOptions {
            mode,
            skip_refresh: !self.refresh,
            minimal_refresh: self.minimal_refresh,
            replace: self.replace.clone(),
            targets: [self.target.clone(), target_file::read(directory, &self.target_file, "-target-file")?].concat(),
            excludes: [self.exclude.clone(), target_file::read(directory, &self.exclude_file, "-exclude-file")?]
                .concat(),
            ..PlanOptions::default()
        };
        check_plan_options(&options)?;
        let is_action =
            |it: &TargetAddr| it.resource.as_ref().is_some_and(|(resource, _)| resource.mode == Mode::Action);
        match &self.invoke {
            _ if options.targets.iter().chain(&options.excludes).any(is_action) => {
                Err(incompatible("An action can be neither a target nor excluded. To run one, use -invoke."))
            }
            None => Ok(options),
            Some(action) if !is_action(action) => Err(incompatible("-invoke takes an action: action.TYPE.NAME.")),
            Some(_) if options.is_partial() || !options.replace.is_empty() || self.destroy => Err(incompatible(
                "-invoke changes no object, so it goes with none of -target, -exclude, -replace and -destroy.",
            )),
            Some(_) if self.minimal_refresh => {
                Err(incompatible("-invoke reads only what its action needs, so it does not go with -minimal-refresh."))
            }
            Some(action) => {
                Ok(PlanOptions { skip_refresh: options.skip_refresh, ..PlanOptions::invoke(action.clone()) })
            }
        }
    }
}

/// Fails if `options` contradict each other.
pub fn check_plan_options(options: &PlanOptions) -> Result<(), Diagnostic> {
    Err(incompatible(match options.mode {
        PlanMode::RefreshOnly if options.skip_refresh => {
            "With -refresh-only and -refresh=false there is nothing to do."
        }
        PlanMode::RefreshOnly if options.minimal_refresh => {
            "-refresh-only changes no object, so with -minimal-refresh there is nothing to read."
        }
        _ if options.minimal_refresh && options.skip_refresh => "Use -minimal-refresh or -refresh=false, but not both.",
        PlanMode::RefreshOnly | PlanMode::Destroy if !options.replace.is_empty() => {
            "-replace works only in a plan that neither destroys nor only refreshes."
        }
        _ if !options.targets.is_empty() && !options.excludes.is_empty() => "Use -target or -exclude, but not both.",
        _ => return Ok(()),
    }))
}

fn incompatible(detail: &str) -> Diagnostic {
    Diagnostic::error("Incompatible plan options", detail)
}

/// How objects are applied to a cluster.
#[derive(Args)]
struct KubernetesOptions {
    /// Take fields that another field manager owns
    #[arg(long, switch = false, help_heading = CLUSTER)]
    force_conflicts: bool,

    /// Leave the state's objects in their cluster, and go on in the one that the kubeconfig now leads to
    #[arg(long, switch = false, help_heading = CLUSTER)]
    move_cluster: bool,

    /// Do not wait for Kubernetes objects to be ready
    #[arg(long, switch = true, help_heading = CLUSTER)]
    wait: bool,

    /// How long to wait for them to be ready
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "1h", help_heading = CLUSTER)]
    timeout: Duration,
}

impl KubernetesOptions {
    fn options(&self) -> ClusterOptions {
        let mut options = ClusterOptions::default();
        options.force_conflicts = self.force_conflicts;
        options.move_cluster = self.move_cluster;
        options.wait = self.wait;
        options.timeout = self.timeout;
        options
    }
}
