//! Advice for the reader of a status or an Event, who has no command line.

use terrane_run::model::{Advice, Diagnostic};

/// `diagnostic`, with advice that can be followed by editing objects.
pub(crate) fn for_status(diagnostic: Diagnostic) -> Diagnostic {
    diagnostic.reworded(words)
}

fn words(advice: Advice) -> &'static str {
    match advice {
        Advice::SetVariable => "Set it in spec.variable, or with spec.variablesFrom.",
        Advice::AllowDeferral => "A later round plans this.",
        Advice::AllowDestroy => "Undo what calls for that, or turn prevent_destroy off.",
        Advice::ForgetToImport => {
            "To import another, rename the resource, and give its old name a removed block with `destroy = false`."
        }
        Advice::Replace => {
            "Undo the change, or delete the object from the cluster, so that the next run makes it anew."
        }
        Advice::ForceConflicts => "Leave such fields out of the manifest, or take them over with spec.forceConflicts.",
        Advice::ChooseCluster => "To leave those objects and go on in this cluster, set spec.moveCluster.",
        Advice::LeaveShared => {
            "Delete that stack's objects first, or keep this one in spec.resources. With spec.deleteResource false, a \
             deletion leaves all of this Configuration's objects."
        }
        Advice::KeepContents => "Keep it in spec.resources, or take those objects out too, or delete them by hand.",
        Advice::UpgradeProviders => "Update or remove its entry in the source's .terraform.lock.hcl.",
        Advice::ReplaceProvider => {
            "Edit the state, and write that address as provider[\"registry.terraform.io/NAMESPACE/NAME\"]."
        }
        Advice::GiveSpec => "Go back to spec.resources, or give the module a Configuration of its own.",
        Advice::MoveState => "Keep that object, or copy the state elsewhere first and point spec.backend at the copy.",
        Advice::AwaitLock => "Wait for it to end.",
        Advice::AwaitOrForceUnlock => {
            "Wait for it to end. If that run is dead, delete its lock: the Lease beside the state, or in S3 the object \
             whose key ends in .tflock."
        }
        Advice::SaveJournal => "The next apply saves them. Until then, other tools do not see them.",
        Advice::RecoverState => {
            "to go on with the state as it is, delete that journal, and import or delete the objects that only it has"
        }
    }
}
