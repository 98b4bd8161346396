//! Evaluates `local-exec` provisioners.

use std::sync::LazyLock;

use terrane_model::value::{Type, Value};
use terrane_model::{Attribute, Block, Diagnostic, Diagnostics, InstanceAddr, LocalExec, NodeId, Provisioner, When};

use super::expansion::Each;
use super::form::Form;
use super::outline::Work;
use super::place::Place;
use super::walk::HclEvaluator;
use crate::config;
use crate::eval::Interpreter;
use crate::syntax::Body;

static LOCAL_EXEC: LazyLock<Block> = LazyLock::new(|| {
    Block::of([
        ("command", Attribute::required(Type::String)),
        ("interpreter", Attribute::optional(Type::list(Type::String))),
        ("working_dir", Attribute::optional(Type::String)),
        ("environment", Attribute::optional(Type::map(Type::String))),
        ("quiet", Attribute::optional(Type::Bool)),
    ])
});

/// The arguments of every type of connection together.
static CONNECTION: LazyLock<Block> = LazyLock::new(|| {
    const STRINGS: &str = "type user password timeout script_path target_platform private_key certificate host_key \
        agent_identity proxy_scheme proxy_host proxy_user_name proxy_user_password bastion_host bastion_host_key \
        bastion_user bastion_password bastion_private_key bastion_certificate cacert";
    let groups = [
        (STRINGS, Type::String),
        ("port proxy_port bastion_port", Type::Number),
        ("agent https insecure use_ntlm", Type::Bool),
    ];
    let optional =
        groups.iter().flat_map(|(names, ty)| names.split(' ').map(|name| (name, Attribute::optional(ty.clone()))));
    Block::of(optional.chain([("host", Attribute::required(Type::String))]))
});

impl HclEvaluator {
    pub(super) fn command(
        &self,
        node: NodeId,
        addr: &InstanceAddr,
        when: When,
        index: usize,
        object: &Value,
    ) -> Result<Option<Provisioner>, Diagnostics> {
        let task = &self.program.tasks[node.0];
        let (blocks, connection) = match &task.work {
            Work::Resource(work) => (work.resource.provisioners.as_slice(), work.resource.connection.as_ref()),
            Work::Removal(removed) => (removed.provisioners.as_slice(), None),
            _ => return Ok(None),
        };
        let found = blocks.iter().filter(|block| block.when == when).nth(index).map(|block| match when {
            When::Create => {
                let (frame, each) = self.instance(node, addr)?;
                command(block, connection, &self.place(frame, &each).knowing(node, &addr.key, object))
            }
            When::Destroy => command(
                block,
                connection,
                &self.detached_place(task.module, &Each::of_key(&addr.key)).knowing(node, &addr.key, object),
            ),
        });
        found.transpose()
    }

    pub(super) fn arguments_after_create(&self, node: NodeId, addr: &InstanceAddr, object: &Value) -> Vec<Value> {
        let Work::Resource(work) = &self.program.tasks[node.0].work else { return Vec::new() };
        let Ok((frame, each)) = self.instance(node, addr) else { return Vec::new() };
        let place = self.place(frame, &each).knowing(node, &addr.key, object);
        let blocks = work.resource.provisioners.iter().filter(|block| block.when == When::Create);
        blocks.filter_map(|block| settings(block, None, &place).ok()).collect()
    }

    /// Checks the provisioners of a resource with their connections, up to the first that has a mistake.
    pub(super) fn check_provisioners(&self, resource: &config::Resource, place: &Place<'_>) -> Result<(), Diagnostics> {
        for block in &resource.provisioners {
            settings(block, resource.connection.as_ref(), place)?;
        }
        Ok(())
    }

    /// Checks only the form of those in a `removed` block, which has no object to evaluate them for.
    pub(super) fn check_removal(&self, removed: &config::Removed) -> Result<(), Diagnostics> {
        let forms = removed.provisioners.iter().map(|block| Form::new(&block.body, &LOCAL_EXEC));
        self.conclude(forms.flat_map(Form::into_problems).collect())
    }
}

/// The arguments of a provisioner. `shared` is the `connection` block of its resource.
fn settings(block: &config::Provisioner, shared: Option<&Body>, place: &Place<'_>) -> Result<Value, Diagnostics> {
    let settings = Form::new(&block.body, &LOCAL_EXEC).decode(Interpreter::new(Some(place)))?;
    if let Some(connection) = block.connection_over(shared) {
        Form::new(&connection, &CONNECTION).decode(Interpreter::new(Some(place)))?;
    }
    Ok(settings)
}

fn command(block: &config::Provisioner, shared: Option<&Body>, place: &Place<'_>) -> Result<Provisioner, Diagnostics> {
    let settings = settings(block, shared, place)?;
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let command =
        settings.get("command").and_then(text).filter(|command| !command.is_empty() && settings.is_wholly_known());
    let Some(command) = command else {
        let detail = "The command must be a string that is not empty, and every argument must be known.";
        return Err(Diagnostic::error("Invalid local-exec provisioner command", detail).at(block.body.span()).into());
    };
    let environment = settings.get("environment").and_then(Value::entries).into_iter().flatten();
    Ok(Provisioner {
        exec: LocalExec {
            command,
            interpreter: settings
                .get("interpreter")
                .and_then(Value::elements)
                .into_iter()
                .flatten()
                .filter_map(text)
                .collect(),
            working_dir: settings.get("working_dir").and_then(text).filter(|directory| !directory.is_empty()),
            environment: environment.filter_map(|(name, value)| Some((name.to_string(), text(value)?))).collect(),
        },
        continue_on_failure: block.continue_on_failure,
        quiet: settings.get("quiet").and_then(Value::as_bool) == Some(true),
        secret: !settings.deep_marks().is_empty(),
        span: Some(block.body.span().clone()),
    })
}
