//! `terrane state`: commands that read or edit the state and touch no object.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use serde_json::json;
use terrane_run::ids::{correct_type, parse_address, resources_in};
use terrane_run::model::{Diagnostic, Diagnostics, InstanceAddr, Labels, ResourceAddr, State, TargetAddr};
use terrane_run::render::Sensitive;
use terrane_run::render::json::stream::Message;
use terrane_run::state::{StateFile, StateFiles, surgery};
use terrane_run::store::Purpose;
use terrane_run::{owner_of, render};

use super::replace_provider::ReplaceProvider;
use super::{Outcome, Session, unsupported_command};
use crate::Status;
use crate::options::{
    IgnoreRemoteVersion, InputOptions, JsonOptions, LockOptions, ShowSensitive, Switch, read_file_or_input,
};
use crate::state_options::{Destination, EditedFiles, ReadFiles};

#[derive(Subcommand)]
pub(crate) enum StateCommand {
    /// List the instances in the state
    #[command(alias = "ls")]
    List {
        /// List only what is at these addresses
        #[arg(value_parser = parse_address::<TargetAddr>)]
        addresses: Vec<TargetAddr>,
        /// List only objects with this id
        #[arg(long)]
        id: Option<String>,
        #[command(flatten)]
        json: JsonOptions,
        #[command(flatten)]
        source: InputOptions,
        #[command(flatten)]
        files: ReadFiles,
    },
    /// Print one instance
    Show {
        /// The instance
        #[arg(value_parser = parse_address::<InstanceAddr>)]
        address: InstanceAddr,
        #[command(flatten)]
        json: JsonOptions,
        #[command(flatten)]
        sensitive: ShowSensitive,
        #[command(flatten)]
        source: InputOptions,
        #[command(flatten)]
        files: ReadFiles,
    },
    /// Give a module, a resource or an instance another address
    #[command(alias = "move")]
    Mv {
        /// The address that it has
        #[arg(value_parser = parse_address::<TargetAddr>)]
        from: TargetAddr,
        /// The address to give it
        #[arg(value_parser = parse_address::<TargetAddr>)]
        to: TargetAddr,
        /// Only say what would be done
        #[arg(long, switch = false)]
        dry_run: bool,
        #[command(flatten)]
        edit: EditOptions,
        #[command(flatten)]
        files: EditedFiles,
        #[command(flatten)]
        destination: Destination,
    },
    /// Forget objects, which go on existing
    #[command(alias = "remove")]
    Rm {
        /// The modules, resources or instances
        #[arg(required = true, value_parser = parse_address::<TargetAddr>)]
        addresses: Vec<TargetAddr>,
        /// Only say what would be done
        #[arg(long, switch = false)]
        dry_run: bool,
        #[command(flatten)]
        edit: EditOptions,
        #[command(flatten)]
        files: EditedFiles,
    },
    /// Give the objects of one provider to another
    ReplaceProvider(ReplaceProvider),
    /// Print the state file
    Pull {
        #[command(flatten)]
        source: InputOptions,
        #[command(flatten)]
        files: ReadFiles,
    },
    /// Replace the state by a file, or merge errored.tfstate into it
    Push {
        /// The state file; - is standard input
        file: PathBuf,
        /// Replace it even if the file is older or of another lineage, or the state cannot be read
        #[arg(long, switch = false)]
        force: bool,
        #[command(flatten)]
        edit: EditOptions,
        #[command(flatten)]
        files: ReadFiles,
    },
    /// Show what an interrupted run has left in the journal or errored.tfstate, and store it
    Recover(super::recover::Recover),
    #[command(external_subcommand)]
    Other(Vec<OsString>),
}

#[derive(Args)]
pub(crate) struct EditOptions {
    #[command(flatten)]
    pub(super) json: JsonOptions,

    #[command(flatten)]
    source: InputOptions,

    #[command(flatten)]
    pub(super) remote: IgnoreRemoteVersion,

    #[command(flatten)]
    lock: LockOptions,
}

/// `targets`, in which each id of a Spec has the type that it has among the `known` resources.
pub(super) fn corrected<'a>(
    targets: &[TargetAddr],
    known: impl Iterator<Item = &'a ResourceAddr> + Clone,
) -> Vec<TargetAddr> {
    let mut targets = targets.to_vec();
    for (resource, _) in targets.iter_mut().filter_map(|target| target.resource.as_mut()) {
        correct_type(resource, known.clone());
    }
    targets
}

pub(super) fn labels_of(state: &State) -> Labels {
    owner_of(state).labels()
}

impl EditOptions {
    pub(super) async fn edit<T>(
        &self,
        session: &Session,
        (name, dry_run): (&'static str, bool),
        edit: impl FnOnce(&mut State) -> Result<T, Diagnostic>,
    ) -> Result<(T, Labels), Diagnostics> {
        let access = self.source.state_access(&session.runner).await?;
        let edit = |state: &mut State| {
            let labels = labels_of(state);
            edit(state).map(|result| (result, labels))
        };
        if dry_run {
            return Ok(edit(&mut access.read().await?)?);
        }
        access.edit(self.lock.locking(Purpose::Command(name)), edit).await
    }
}

impl StateCommand {
    pub(super) fn messages(&self) -> Option<&JsonOptions> {
        match self {
            Self::List { json, .. } | Self::Show { json, .. } => Some(json),
            _ => self.edit_options().map(|edit| &edit.json),
        }
    }

    /// The options of a command that edits the state.
    pub(super) fn edit_options(&self) -> Option<&EditOptions> {
        match self {
            Self::Mv { edit, .. } | Self::Rm { edit, .. } | Self::Push { edit, .. } => Some(edit),
            Self::ReplaceProvider(command) => Some(&command.edit),
            _ => None,
        }
    }

    pub(super) fn state_files(&self) -> StateFiles {
        match self {
            Self::List { files, .. } | Self::Show { files, .. } | Self::Pull { files, .. } => files.files(),
            Self::Mv { files, .. } | Self::Rm { files, .. } => files.files(),
            Self::ReplaceProvider(command) => command.files.files(),
            Self::Push { files, .. } => files.overruling(),
            Self::Recover(command) => command.files.overruling(),
            Self::Other(_) => StateFiles::default(),
        }
    }

    pub(super) async fn run(self, session: &Session) -> Outcome {
        match self {
            Self::List { addresses, id, source, .. } => {
                let state = source.state_access(&session.runner).await?.read().await?;
                let found = surgery::instances(
                    existing(&state)?,
                    &corrected(&addresses, resources_in(&state)),
                    labels_of(&state),
                )?;
                for addr in found.into_iter().filter(|addr| id.is_none() || id_of(&state, addr) == id) {
                    let line = addr.to_string();
                    session.view.report(&line, Message::new("resource_address", line.clone(), json!({})));
                }
            }
            Self::Show { address, source, sensitive, .. } => {
                show(session, address, &source, sensitive.choice()).await?
            }
            Self::Mv { mut from, mut to, dry_run, edit, destination, .. } => {
                let labels = relocate(session, &mut from, &mut to, dry_run, &edit, &destination).await?;
                let verb = if dry_run { "Would move" } else { "Move" };
                session.view.say(&format!("{verb} {:?} to {:?}", labels.target(&from), labels.target(&to)));
                if !dry_run {
                    session.view.say("Successfully moved 1 object(s).");
                }
            }
            Self::Rm { addresses, dry_run, edit, .. } => {
                let remove = |state: &mut State| {
                    let labels = labels_of(state);
                    surgery::remove(state, &corrected(&addresses, resources_in(state)), labels)
                };
                let (removed, labels) = edit.edit(session, ("state-rm", dry_run), remove).await?;
                let verb = if dry_run { "Would remove" } else { "Removed" };
                for addr in &removed {
                    session.view.say(&format!("{verb} {}", labels.instance(addr)));
                }
                if !dry_run {
                    session.view.say(&format!("Successfully removed {} resource instance(s).", removed.len()));
                }
            }
            Self::ReplaceProvider(command) => return command.run(session).await,
            Self::Recover(command) => return command.run(session).await,
            Self::Other(words) => return Err(unsupported_command("state ", &words).into()),
            Self::Pull { source, .. } => {
                let state = source.state_access(&session.runner).await?.read().await?;
                if existing(&state).is_ok() {
                    let bytes = session
                        .runner
                        .state_context()
                        .codec()
                        .without_encryption()
                        .encode_state(&state)
                        .map_err(|error| Diagnostic::from_error("Failed to encode state", &error))?;
                    session.console.write(&String::from_utf8_lossy(&bytes));
                }
            }
            Self::Push { file, force, edit, .. } => {
                let access = edit.source.state_access(&session.runner).await?;
                let given = read_state_file(session, &file)?;
                let merged = access.push(edit.lock.locking(Purpose::Command("state-push")), given, force).await?;
                if let Some(divergence) = merged {
                    session.view.say(&format!("Merged {} into the state.", file.display()));
                    for row in super::recover::rows(&divergence) {
                        session.view.say(&row);
                    }
                }
            }
        }
        Ok(Status::Success)
    }
}

/// Moves `from` to `to`, in the state or into that of `destination`. The ids of a Spec in them get their types.
async fn relocate(
    session: &Session,
    from: &mut TargetAddr,
    to: &mut TargetAddr,
    dry_run: bool,
    options: &EditOptions,
    destination: &Destination,
) -> Result<Labels, Diagnostics> {
    const NAME: &str = "state-mv";
    if let Some((path, backup)) = destination.file() {
        let own = options.source.state_access(&session.runner).await?;
        if let Some(other) = own.other(path, backup).await? {
            let transfer = |own: &mut State, other: &mut State| surgery::transfer(own, other, from, to);
            if dry_run {
                transfer(&mut own.read().await?, &mut other.read().await?)?;
            } else {
                own.edit_with(&other, options.lock.locking(Purpose::Command(NAME)), transfer).await?;
            }
            return Ok(Labels::ADDRESSES);
        }
    }
    let relocate = |state: &mut State| {
        if let (Some((old, _)), Some((new, _))) = (&mut from.resource, &mut to.resource) {
            correct_type(old, resources_in(state));
            // A Spec's new id does not tell its resource type, so it takes that of the object that is moved.
            let successor = ResourceAddr { name: new.name.clone(), ..old.clone() };
            correct_type(new, [&successor]);
        }
        let owner = owner_of(state);
        surgery::relocate(state, from, to, owner)
    };
    Ok(options.edit(session, (NAME, dry_run), relocate).await?.1)
}

async fn show(
    session: &Session,
    mut address: InstanceAddr,
    source: &InputOptions,
    sensitive: Sensitive,
) -> Result<(), Diagnostics> {
    let Session { runner, console, view, .. } = session;
    let project = runner.load(source.read(runner.context())?).await?;
    let mut state = runner.state(&project).await?;
    correct_type(&mut address.resource, resources_in(existing(&state)?));
    state.objects.retain(|addr, _| *addr == address.current());
    state.outputs.clear();
    if state.objects.is_empty() {
        let address = labels_of(&state).instance(&address);
        let detail =
            format!("The state has no object for {address}. If the resource has several, give the key of one.");
        return Err(Diagnostic::error("No instance found for the given address", detail).into());
    }
    let schemas = runner.schemas(&project, &state, []).await?;
    let labels = labels_of(&state);
    view.text(render::state(&state, &schemas, labels, sensitive, console.colour)?.trim_end());
    view.document(&render::json::state(&state, &schemas, labels)?);
    Ok(())
}

/// The state must have been found before, as that tells how the file may be encrypted.
pub(super) fn read_state_file(session: &Session, path: &Path) -> Result<StateFile, Diagnostic> {
    const SUMMARY: &str = "Error reading source state";
    let text = read_file_or_input(session.runner.context(), path, SUMMARY)?;
    let file = StateFile::decode(session.runner.state_context().codec(), path, text.as_bytes())
        .map_err(|error| Diagnostic::from_error(SUMMARY, &error))?;
    existing(&file.state).map_err(|_| Diagnostic::error(SUMMARY, format!("{} is empty.", path.display())))?;
    Ok(file)
}

pub(super) fn existing(state: &State) -> Result<&State, Diagnostic> {
    let missing =
        || Diagnostic::error("No state file was found!", "Nothing has been applied in this directory and workspace.");
    Some(state).filter(|state| **state != State::default()).ok_or_else(missing)
}

fn id_of(state: &State, addr: &InstanceAddr) -> Option<String> {
    state.objects.get(&addr.current())?.untyped_attributes()?.get("id")?.as_str().map(String::from)
}
