//! Evaluates `local-exec` provisioners.

use std::sync::LazyLock;

use terrane_model::value::{Type, Value};
use terrane_model::{Attribute, Block, Diagnostic, Diagnostics, InstanceAddr, LocalExec, NodeId, Provisioner, When};

use super::expansion::Each;
use super::form::Form;
use super::outline::Work;
use super::place::Place;
use super::walk::Walk;
use crate::config;
use crate::eval::Interpreter;

static LOCAL_EXEC: LazyLock<Block> = LazyLock::new(|| {
    Block::of([
        ("command", Attribute::required(Type::String)),
        ("interpreter", Attribute::optional(Type::list(Type::String))),
        ("working_dir", Attribute::optional(Type::String)),
        ("environment", Attribute::optional(Type::map(Type::String))),
        ("quiet", Attribute::optional(Type::Bool)),
    ])
});

impl Walk {
    pub(super) fn commands(
        &self,
        node: NodeId,
        addr: &InstanceAddr,
        when: When,
        object: &Value,
    ) -> Result<Vec<Provisioner>, Diagnostics> {
        let task = &self.program.tasks[node.0];
        let blocks = match &task.work {
            Work::Resource(work) => work.resource.provisioners.as_slice(),
            Work::Removal(removed) => &removed.provisioners,
            _ => &[],
        };
        let commands = blocks.iter().filter(|block| block.when == when).map(|block| match when {
            When::Create => {
                let (frame, each) = self.instance(node, addr)?;
                command(block, &self.place(frame, &each).knowing(node, &addr.key, object))
            }
            When::Destroy => command(
                block,
                &self.detached_place(task.module, &Each::of_key(&addr.key)).knowing(node, &addr.key, object),
            ),
        });
        commands.collect()
    }

    /// Checks the form of provisioners, and also their values if there is a `place` to evaluate them in.
    pub(super) fn check_provisioners(
        &self,
        blocks: &[config::Provisioner],
        place: Option<&Place<'_>>,
    ) -> Result<(), Diagnostics> {
        let problems = blocks.iter().flat_map(|block| match (Form::new(&block.body, &LOCAL_EXEC), place) {
            (form, Some(place)) => form.decode(Interpreter::new(Some(place))).err().unwrap_or_default(),
            (form, None) => form.into_problems(),
        });
        self.conclude(problems.collect())
    }
}

fn command(block: &config::Provisioner, place: &Place<'_>) -> Result<Provisioner, Diagnostics> {
    let settings = Form::new(&block.body, &LOCAL_EXEC).decode(Interpreter::new(Some(place)))?;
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
