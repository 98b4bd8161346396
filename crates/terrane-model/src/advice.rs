//! The advice that names the command line, and that another front end must therefore give in its own words.

use std::fmt;

/// What a [`Diagnostic`](crate::Diagnostic) tells its reader to do. It is shown as a sentence for the command line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Advice {
    /// For a required variable that has no value.
    SetVariable,
    /// For a plan that must be whole, and that would be only the first round.
    AllowDeferral,
    /// For a plan that `prevent_destroy` refuses.
    AllowDestroy,
    /// For an import to an address that has an object.
    ForgetToImport,
    /// For a field of a Kubernetes object that cannot change.
    Replace,
    /// For fields that another field manager owns.
    ForceConflicts,
    /// For a kubeconfig that leads to another cluster than the state's.
    ChooseCluster,
    /// For the deletion of a Namespace or a definition in which another stack has objects.
    LeaveShared,
    /// For the deletion of one in which the plan keeps objects.
    KeepContents,
    /// For a lock file whose version the constraints exclude.
    UpgradeProviders,
    /// For a state that does not say who publishes a provider.
    ReplaceProvider,
    /// For a module that is given a Spec's state.
    GiveSpec,
    /// For a plan that deletes the place of its own state.
    MoveState,
    /// For a lock that is free by itself if its holder is dead.
    AwaitLock,
    /// For a lock that stays if its holder is dead.
    AwaitOrForceUnlock,
    /// For results that only the journal has.
    SaveJournal,
    /// For a journal that another tool's write has overtaken.
    RecoverState,
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SetVariable => "Set it with -var, -var-file or a TF_VAR_ environment variable.",
            Self::AllowDeferral => {
                "An apply would plan this in a later round. To take a plan of the first round alone, give \
                 -allow-deferral."
            }
            Self::AllowDestroy => "Undo what calls for that, leave it out with -exclude, or turn prevent_destroy off.",
            Self::ForgetToImport => "To import another, first remove that with `state rm`.",
            Self::Replace => "Undo the change, or have the object deleted and made anew with -replace.",
            Self::ForceConflicts => "Leave such fields out of the manifest, or take them over with -force-conflicts.",
            Self::ChooseCluster => {
                "Choose the right kubeconfig and context. To leave those objects and go on in this cluster, use \
                 -move-cluster."
            }
            Self::LeaveShared => {
                "Destroy that stack first, or delete those objects. To leave this one and delete the rest, remove it from the state with \
                 `state rm`."
            }
            Self::KeepContents => {
                "Keep it, or delete those too, by the plan or by hand. To stop managing it, remove it from the state \
                 with `state rm`."
            }
            Self::UpgradeProviders => "Run \"terrane init -upgrade\" to choose another.",
            Self::ReplaceProvider => "Say so with `terrane state replace-provider -- -/NAME NAMESPACE/NAME`.",
            Self::GiveSpec => "Give -spec, or use another directory or workspace.",
            Self::MoveState => {
                "Move the state elsewhere first with `terrane init -migrate-state`, or have it forget that object with \
                 `terrane state rm`."
            }
            Self::AwaitLock => "Wait for it to end, or pass -lock-timeout.",
            Self::AwaitOrForceUnlock => {
                "Wait for it to end, or pass -lock-timeout. If that run is dead, release the lock with `terrane \
                 force-unlock ID`."
            }
            Self::SaveJournal => {
                "The next apply saves them, as does `terrane state recover`. Until then, other tools do not see them."
            }
            Self::RecoverState => "`terrane state recover` shows the difference and resolves it",
        })
    }
}
