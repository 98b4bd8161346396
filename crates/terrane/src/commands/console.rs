//! `terrane console`.

use std::io::{self, IsTerminal};
use std::sync::Arc;

use clap::Args;
use terrane_run::model::value::Type;
use terrane_run::model::{Diagnostic, Diagnostics, Evaluator, Source};
use terrane_run::render;
use terrane_run::syntax::lexer::{Kind, Mode, tokenize};
use terrane_run::syntax::{self, ExprKind};

use super::{Outcome, Session};
use crate::Status;
use crate::options::InputOptions;

const HELP: &str =
    "Type an expression to see its value, or type(EXPRESSION) to see its type. Leave with exit or Ctrl-D.";

#[derive(Args)]
pub(crate) struct Console {
    #[command(flatten)]
    source: InputOptions,
}

impl Console {
    pub(super) async fn run(self, session: &Session) -> Outcome {
        let Session { runner, console, view, .. } = session;
        let evaluator = runner.inspect(runner.load(self.source.read(runner.context())?).await?).await?;
        let interactive = io::stdin().is_terminal();
        let mut text = String::new();
        loop {
            if interactive {
                console.write(if text.is_empty() { "> " } else { ". " });
            }
            let line = console.read_line().await;
            text += line.as_deref().unwrap_or_default();
            if line.is_some() && is_unfinished(&text) {
                text.push('\n');
                continue;
            }
            match std::mem::take(&mut text).trim() {
                "exit" => return Ok(Status::Success),
                "" if line.is_none() => return Ok(Status::Success),
                "" => {}
                "help" => console.line(HELP),
                expression => match evaluate(&evaluator, format!("{expression}\n")).await {
                    Ok(answer) => console.line(&answer),
                    Err(errors) if interactive => view.diagnostics(&errors),
                    Err(errors) => return Err(errors),
                },
            }
        }
    }
}

/// Whether a bracket or a heredoc is still open.
fn is_unfinished(text: &str) -> bool {
    let nesting = tokenize(&format!("{text}\n"), Mode::Code).into_iter().map(|token| match token.kind {
        Kind::OpenBrace | Kind::OpenBracket | Kind::OpenParen | Kind::OpenHeredoc => 1,
        Kind::CloseBrace | Kind::CloseBracket | Kind::CloseParen | Kind::CloseHeredoc => -1,
        _ => 0,
    });
    nesting.sum::<isize>() > 0
}

async fn evaluate(evaluator: &Arc<dyn Evaluator>, text: String) -> Result<String, Diagnostics> {
    let evaluator = Arc::clone(evaluator);
    let work = move || {
        let source = Source::new("<console-input>", text);
        match syntax::parse_expression(&source)?.kind() {
            ExprKind::Call(call) if &*call.name.text == "type" && call.arguments.len() == 1 => {
                let argument = Source::new(source.name(), format!("{}\n", call.arguments[0].span().text()));
                Ok(format_type(&evaluator.evaluate_expression(&argument)?.ty(), 0))
            }
            _ => Ok(render::value(&evaluator.evaluate_expression(&source)?)),
        }
    };
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|panic| Diagnostic::from_error("Evaluation failed unexpectedly", &panic))?
}

/// A type as OpenTofu's console prints it.
fn format_type(ty: &Type, depth: usize) -> String {
    let lines = |items: Vec<String>| {
        let inner: String = items.iter().map(|item| format!("{}{item},\n", "    ".repeat(depth + 1))).collect();
        if items.is_empty() { inner } else { format!("\n{inner}{}", "    ".repeat(depth)) }
    };
    match ty {
        Type::List(element) => format!("list({})", format_type(element, depth)),
        Type::Set(element) => format!("set({})", format_type(element, depth)),
        Type::Map(element) => format!("map({})", format_type(element, depth)),
        Type::Tuple(elements) => {
            format!("tuple([{}])", lines(elements.iter().map(|it| format_type(it, depth + 1)).collect()))
        }
        Type::Object(object) => {
            let attributes = object
                .attributes
                .iter()
                .map(|(name, it)| format!("{}: {}", render::harmless(name), format_type(it, depth + 1)));
            format!("object({{{}}})", lines(attributes.collect()))
        }
        Type::Dynamic | Type::Bool | Type::Number | Type::String => ty.to_string(),
    }
}
