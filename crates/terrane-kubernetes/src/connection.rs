//! Reaches the cluster in which a provider's objects are, and refuses any other.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;

use futures_util::{StreamExt, stream};
use kube::config::Kubeconfig;
use terrane_model::value::Value;
use terrane_model::{Advice, Diagnostic, Diagnostics};

use crate::api::{AT_ONCE, Api, ApiError};
use crate::cluster_id::ClusterId;
use crate::discovery::Discovery;
use crate::identity::Reference;
use crate::records::{Record, Seen};
use crate::{Options, kubeconfig};

/// A cluster that answers.
pub(crate) struct Connection {
    pub(crate) api: Api,
    pub(crate) discovery: Discovery,
    pub(crate) id: ClusterId,
    /// The records are of another cluster, and the run may move them to this one.
    pub(crate) is_move: bool,
}

/// The clusters that the state or the plan records for a provider's objects.
pub(crate) struct Expectation<'a> {
    /// The objects that have been seen in each recorded cluster. Old notes record none.
    clusters: BTreeMap<Option<&'a ClusterId>, Vec<&'a Seen>>,
    /// Those of them that are expected unless they have been replaced, as an earlier round has set out to.
    replaced: BTreeSet<Option<&'a ClusterId>>,
    is_applying: bool,
}

impl<'a> Expectation<'a> {
    pub(crate) fn new(records: &[&'a Record], is_applying: bool) -> Result<Self, Diagnostic> {
        let mut clusters = BTreeMap::<_, Vec<_>>::new();
        let mut replaced = BTreeSet::new();
        for record in records {
            let notes = record.notes.as_ref().map_err(Clone::clone)?;
            replaced.extend(record.cluster_replaced.then_some(notes.cluster.as_ref()));
            if notes.cluster.is_some() || record.object.is_some() {
                clusters.entry(notes.cluster.as_ref()).or_default().extend(&record.object);
            }
        }
        // One provider has one cluster, so the records that name it speak for those that do not.
        if clusters.len() > 1
            && let Some(unnamed) = clusters.remove(&None)
            && let Some(mut named) = clusters.first_entry()
        {
            named.get_mut().extend(unnamed);
        }
        Ok(Self { clusters, replaced, is_applying })
    }

    fn remembered(&self) -> Option<&'a ClusterId> {
        self.clusters.keys().find_map(|cluster| *cluster)
    }

    fn refusal(&self, recorded: Option<&ClusterId>, found: &ClusterId) -> Diagnostic {
        let difference = match recorded {
            Some(recorded) if (&recorded.server, &recorded.context) == (&found.server, &found.context) => {
                format!("The objects are in the cluster that was at {}, and another is there now.", found.server)
            }
            Some(recorded) => format!("The objects are in {recorded}, but the kubeconfig leads to {found}."),
            None => format!("None of the objects is in {found}, and the state is too old to say where they are."),
        };
        if self.is_applying {
            let detail =
                format!("{difference} Apply the plan with the kubeconfig that it was made with, or plan again.");
            return Diagnostic::error("The plan is for another cluster", detail);
        }
        Diagnostic::error("The state belongs to another cluster", difference).advising(Advice::ChooseCluster)
    }
}

impl Connection {
    /// Connects by the provider's `settings`. If they name no context, it is the remembered or the current one,
    /// whichever leads to the expected cluster.
    pub(crate) async fn open(
        settings: &Value,
        options: &Options,
        expected: &Expectation<'_>,
        warnings: &mut Diagnostics,
    ) -> Result<Self, Diagnostic> {
        let kubeconfig = kubeconfig::load(settings, options)?;
        // The plan has made the move, so its apply expects the new cluster.
        let may_move = options.move_cluster && !expected.is_applying;
        let named = kubeconfig::setting(settings, "context");
        let usual = named.or(kubeconfig.current_context.as_deref());
        let remembered = if named.is_none() && !may_move { expected.remembered() } else { None };
        let (first, second) = contexts(&kubeconfig, usual, remembered);

        let mut attempt = async |context: Option<&str>| {
            let mut connection = Self::reach(&kubeconfig, context, options).await?;
            for (recorded, objects) in &expected.clusters {
                if connection.is_cluster_of(*recorded, objects).await? {
                    continue;
                }
                // Any other context of a kubeconfig file may lead to a cluster that has nothing to do with this stack.
                let is_successor = kubeconfig::setting(settings, "kubeconfig_content").is_some()
                    || recorded.is_some_and(|recorded| recorded.context == connection.id.context);
                if is_successor && expected.replaced.contains(recorded) {
                    warnings.extend((!expected.is_applying).then(|| replacement_warning(&connection.id)));
                    connection.is_move = true;
                    continue;
                }
                if !may_move {
                    return Err(expected.refusal(*recorded, &connection.id));
                }
                warnings.push(move_warning(*recorded, &connection.id));
                connection.is_move = true;
                break;
            }
            Ok(connection)
        };
        let connection = match (attempt(first).await, second) {
            (Err(error), Some(second)) => attempt(Some(second)).await.map_err(|_| error)?,
            (outcome, _) => outcome?,
        };
        if usual != Some(&connection.id.context) && !expected.is_applying {
            let detail = format!(
                "The objects are in {}, so the run uses that context and not the kubeconfig's current one.",
                connection.id
            );
            warnings.push(Diagnostic::warning("Using the context that the state remembers", detail));
        }
        Ok(connection)
    }

    /// Makes sure that the server answers, so that one that does not is one error and not one for each object.
    async fn reach(kubeconfig: &Kubeconfig, context: Option<&str>, options: &Options) -> Result<Self, Diagnostic> {
        let (client, mut id) = kubeconfig::client(kubeconfig, context, options).await?;
        let api = Api::new(client);
        let discovery = Discovery::default();
        let namespace = Reference::new("v1", "Namespace", "", "default");
        match tokio::try_join!(discovery.locate(&api, &namespace), api.cluster_uid()) {
            Ok((Some(_), uid)) => {
                id.uid = uid;
                Ok(Self { api, discovery, id, is_move: false })
            }
            Ok((None, _)) => Err(unreachable(&id, "it is not a Kubernetes API server")),
            Err(error) => Err(unreachable(&id, &Diagnostic::from_error("", &error).detail)),
        }
    }

    /// Whether this is the `recorded` cluster. If its id leaves a doubt, finding one of its `objects` proves it, as no
    /// two clusters give out the same UID.
    async fn is_cluster_of(&self, recorded: Option<&ClusterId>, objects: &[&Seen]) -> Result<bool, Diagnostic> {
        if recorded.is_some_and(|recorded| recorded.is_surely(&self.id)) {
            return Ok(true);
        }
        let looks: Vec<_> = objects.iter().map(|object| self.has(object)).collect();
        let mut looks = pin!(stream::iter(looks).buffer_unordered(AT_ONCE));
        let mut failure = None;
        while let Some(look) = looks.next().await {
            match look {
                Ok(true) => return Ok(true),
                Ok(false) => {}
                // In another cluster, the user may well have no right to these objects.
                Err(error) if error.code() == Some(403) && recorded.is_some() => {}
                Err(error) => failure = Some(error),
            }
        }
        failure.map_or(Ok(false), |error| Err(unreachable(&self.id, &Diagnostic::from_error("", &error).detail)))
    }

    async fn has(&self, object: &Seen) -> Result<bool, ApiError> {
        let Some(located) = self.discovery.locate_in_any_version(&self.api, &object.reference).await? else {
            return Ok(false);
        };
        Ok(self.api.get(&located.path).await?.is_some_and(|live| live["metadata"]["uid"] == *object.uid))
    }
}

/// The context to try first, and perhaps one to try next.
fn contexts<'a>(
    kubeconfig: &Kubeconfig,
    usual: Option<&'a str>,
    remembered: Option<&'a ClusterId>,
) -> (Option<&'a str>, Option<&'a str>) {
    let server = |context| kubeconfig::cluster(kubeconfig, context).map(|cluster| &cluster.server);
    let Some(remembered) = remembered.map(|cluster| cluster.context.as_str()) else { return (usual, None) };
    if usual == Some(remembered) || server(Some(remembered)).is_none() {
        (usual, None)
    } else if server(usual) == server(Some(remembered)) {
        // The user has switched to other credentials for the same server.
        (usual, Some(remembered))
    } else {
        (Some(remembered), usual)
    }
}

fn unreachable(cluster: &ClusterId, reason: &str) -> Diagnostic {
    let ClusterId { server, context, .. } = cluster;
    let detail =
        format!("The cluster at {server} cannot be used: {reason}. Check the kubeconfig and its context {context:?}.");
    Diagnostic::error("Failed to reach the Kubernetes cluster", detail)
}

fn replacement_warning(new: &ClusterId) -> Diagnostic {
    let detail = format!("The state's objects are not in {new}, which has replaced theirs. They are made anew there.");
    Diagnostic::warning("The cluster has been replaced", detail)
}

fn move_warning(from: Option<&ClusterId>, to: &ClusterId) -> Diagnostic {
    let from = from.map_or_else(|| "its earlier cluster".into(), ClusterId::to_string);
    let detail = format!("The state forgets its objects in {from}, which stay there. From now on it belongs to {to}.");
    Diagnostic::warning("The state moves to another cluster", detail)
}
