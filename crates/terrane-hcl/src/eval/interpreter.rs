//! Walks an expression to its value.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};

use terrane_model::value::{Data, Marks, Str, Type, Value};
use terrane_model::{Diagnostic, Diagnostics, Span};

use super::Scope;
use super::budget::Budget;
use super::conditional::Conversions;
use super::left_out::Operands;
use crate::syntax::{Access, Expr, ExprKind, JsonString, Traversal};

/// Evaluates expressions, and gathers their mistakes.
///
/// A failed expression still has a value, an unknown of the type that it would have had. Evaluation goes on with it,
/// both to find more mistakes and because the branch that a conditional does not take still lends its type.
pub(crate) struct Interpreter<'a> {
    /// `None` in a constant, which can use neither names nor functions.
    pub(super) scope: Option<&'a dyn Scope>,
    /// The variables of the enclosing loops and dynamic blocks, outermost first.
    bindings: Vec<(Str, Value)>,
    /// The outermost changing thing that the current expression has used: 0 for the instance or the outside world,
    /// `n + 1` for binding `n`, and `usize::MAX` for nothing.
    reach: usize,
    /// Whether the current expression has read a file during an apply, in which providers and provisioners write files.
    pub(super) has_read_files: bool,
    /// Where such expressions are remembered instead, for this evaluation alone.
    from_files: Memo,
    pub(super) operands: Operands,
    pub(super) budget: Budget,
    /// The innermost expression that passed a limit.
    pub(super) ended_at: Option<Span>,
    pub(super) problems: Vec<Diagnostic>,
    /// How many expressions and steps of access have been evaluated.
    pub(super) evaluations: u64,
}

/// The values of expressions that are the same for every instance of a block and every turn of a loop.
///
/// A cache of the values of subexpressions that all instances share. Without it, `element(aws_subnet.all[*].id,
/// count.index)` would walk every subnet once for each instance.
#[derive(Default)]
pub(crate) struct Memo {
    values: Mutex<HashMap<usize, (Expr, Value)>>,
    pub(super) conversions: Conversions,
}

impl Memo {
    /// Each entry holds its expression, so that no other can come to have the same identity.
    fn entries(&self) -> MutexGuard<'_, HashMap<usize, (Expr, Value)>> {
        self.values.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<'a> Interpreter<'a> {
    pub(crate) fn new(scope: Option<&'a dyn Scope>) -> Self {
        Self {
            scope,
            bindings: Vec::new(),
            reach: usize::MAX,
            has_read_files: false,
            from_files: Memo::default(),
            operands: Operands::default(),
            budget: Budget::default(),
            ended_at: None,
            problems: Vec::new(),
            evaluations: 0,
        }
    }

    /// Gives `value`, unless there were mistakes on the way to it.
    pub(crate) fn finish<T>(self, value: T) -> Result<T, Diagnostics> {
        tracing::trace!(target: "profile", evaluations = self.evaluations);
        match self.ending() {
            Some(ending) => Err(ending.into()),
            None if self.problems.is_empty() => Ok(value),
            None => Err(self.problems.into_iter().collect()),
        }
    }

    /// Records a mistake, and gives a stand-in for the value that could not be had.
    pub(crate) fn fail(&mut self, summary: impl Into<String>, detail: impl Into<String>, span: &Span) -> Value {
        self.problems.push(Diagnostic::error(summary, detail).at(span));
        Value::dynamic()
    }

    /// Records those of `problems` that are not recorded yet.
    pub(crate) fn report(&mut self, problems: &Diagnostics) {
        for problem in problems.iter() {
            if !self.problems.contains(problem) {
                self.problems.push(problem.clone());
            }
        }
    }

    /// Evaluates `expr`, and hands over its mistakes instead of recording them.
    pub(crate) fn attempt(&mut self, expr: &Expr) -> (Value, Vec<Diagnostic>) {
        let before = self.problems.len();
        let value = self.eval(expr);
        (value, self.problems.split_off(before))
    }

    /// Evaluates `expr`, or records its mistakes and gives nothing.
    pub(crate) fn checked(&mut self, expr: &Expr) -> Option<Value> {
        let before = self.problems.len();
        let value = self.eval(expr);
        (self.problems.len() == before).then_some(value)
    }

    /// Runs `inner` with more names in scope.
    pub(crate) fn with_bindings<T>(
        &mut self,
        bindings: impl IntoIterator<Item = (Str, Value)>,
        inner: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let outer = self.bindings.len();
        self.bindings.extend(bindings);
        let result = inner(self);
        self.bindings.truncate(outer);
        result
    }

    /// Notes that the current expression may give another value the next time.
    pub(super) fn varies(&mut self) {
        self.reach = 0;
    }

    /// Whether anything evaluated so far may give another value the next time.
    pub(super) fn has_varied(&self) -> bool {
        self.reach == 0
    }

    pub(crate) fn eval(&mut self, expr: &Expr) -> Value {
        self.evaluations += 1;
        self.budget.depth += 1;
        let siblings = std::mem::take(&mut self.operands);
        let value = self.measured(expr.span(), |this| this.remembered(expr));
        self.operands = siblings.and(&value);
        self.budget.depth -= 1;
        value
    }

    /// Where to remember what is worked out here, if it will be needed again.
    pub(super) fn memo(&self) -> Option<&'a Memo> {
        self.scope.filter(|scope| scope.repeats() || !self.bindings.is_empty())?.memo()
    }

    fn remembered(&mut self, expr: &Expr) -> Value {
        let memo = match self.memo() {
            Some(memo) if is_costly(expr) => memo,
            _ => return self.compute(expr),
        };
        if let Some((_, value)) = memo.entries().get(&expr.identity()) {
            return value.clone();
        }
        if let Some((_, value)) = self.from_files.entries().get(&expr.identity()) {
            self.has_read_files = true;
            return value.clone();
        }
        let outer_reach = std::mem::replace(&mut self.reach, usize::MAX);
        let had_read_files = std::mem::take(&mut self.has_read_files);
        let problems = self.problems.len();
        let value = self.compute(expr);
        if self.reach > self.bindings.len() && self.problems.len() == problems {
            let memo = if self.has_read_files { &self.from_files } else { memo };
            memo.entries().insert(expr.identity(), (expr.clone(), value.clone()));
        }
        self.has_read_files |= had_read_files;
        self.reach = self.reach.min(outer_reach);
        value
    }

    fn compute(&mut self, expr: &Expr) -> Value {
        let value = match expr.kind() {
            ExprKind::Literal(value) => value.clone(),
            ExprKind::Variable(root) => self.traverse(Traversal { root, steps: &[], span: expr.span() }),
            ExprKind::Group(inner) => self.eval(inner),
            ExprKind::Access(source, steps) => match expr.as_traversal() {
                Some(traversal) => self.traverse(traversal),
                None => {
                    let source = self.eval(source);
                    self.follow(source, steps)
                }
            },
            ExprKind::Call(call) => self.call(call, expr.span()),
            ExprKind::Tuple(items) => Value::tuple(items.iter().map(|item| self.eval(item))),
            ExprKind::Object(pairs) => self.object(pairs),
            ExprKind::Unary(operator, operand) => self.unary(*operator, operand),
            ExprKind::Binary(first, rest) => self.chain(first, rest),
            ExprKind::Conditional { condition, then, otherwise } => self.conditional(condition, then, otherwise),
            ExprKind::For(each) => self.for_each(each),
            ExprKind::Template(parts) => self.template(parts),
            ExprKind::Repeat(each) => self.repeat(each),
            ExprKind::JsonString(string) => self.json_string(string),
        };
        self.operands.mark(value)
    }

    fn traverse(&mut self, traversal: Traversal<'_>) -> Value {
        let Traversal { root, steps, span } = traversal;
        if let Some(index) = self.bindings.iter().rposition(|(name, _)| name == root) {
            self.reach = self.reach.min(index + 1);
            return self.follow(self.bindings[index].1.clone(), steps);
        }
        let Some(scope) = self.scope else {
            // In a confidential file, an unknown name may be a password that lacks its quotes.
            let shown = if span.source().is_confidential() { "this".to_owned() } else { format!("`{root}`") };
            let detail = format!("Only constants can be used here. If {shown} is meant as text, quote it.");
            return self.fail("Variables not allowed", detail, span);
        };
        match scope.resolve(traversal) {
            Ok(resolved) => {
                if resolved.varies {
                    self.varies();
                }
                self.follow(resolved.value, resolved.rest)
            }
            Err(problems) => {
                self.problems.extend(problems);
                Value::dynamic()
            }
        }
    }

    fn object(&mut self, pairs: &[(Expr, Expr)]) -> Value {
        let mut entries = BTreeMap::new();
        let mut marks = Marks::NONE;
        let mut known = true;
        for (key_expr, value) in pairs {
            let key = self.key(key_expr);
            let value = self.eval(value);
            marks |= key.marks();
            match key.as_str().map(|key| entries.insert(Str::from(key), value)) {
                None => known = false,
                Some(Some(_)) if matches!(key_expr.kind(), ExprKind::JsonString(_)) => {
                    self.fail("Duplicate object attribute", "This object has the same key twice.", key_expr.span());
                }
                Some(_) => {}
            }
        }
        if known { Value::object(entries).with_marks(marks) } else { Value::dynamic() }
    }

    fn key(&mut self, key: &Expr) -> Value {
        match key.as_traversal() {
            Some(Traversal { root, steps: [], .. }) => return Value::string(root),
            Some(traversal) if traversal.is_static() => {
                let detail = "If this key is a reference, put it in parentheses. If it is text with dots, quote it.";
                return self.fail("Ambiguous attribute key", detail, key.span());
            }
            _ => {}
        }
        let value = self.eval(key);
        if value.is_null() {
            return self.fail("Null value as key", "A key cannot be null.", key.span());
        }
        value.convert(&Type::String).unwrap_or_else(|error| {
            self.fail("Incorrect key type", format!("This cannot be used as a key: {error}."), key.span())
        })
    }

    fn json_string(&mut self, string: &JsonString) -> Value {
        match (self.scope, &string.template) {
            (None, _) => Value::string(&string.text),
            (Some(_), Ok(template)) => self.eval(template),
            (Some(_), Err(mistake)) => {
                self.problems.push(Diagnostic::clone(mistake));
                Value::dynamic()
            }
        }
    }
}

fn is_splat(step: &Access) -> bool {
    step.as_attribute().is_none() && step.as_index().is_none()
}

/// Whether evaluating `expr` can cost more than looking its value up.
fn is_costly(expr: &Expr) -> bool {
    match expr.kind() {
        ExprKind::Literal(_) | ExprKind::Variable(_) | ExprKind::Group(_) | ExprKind::JsonString(_) => false,
        ExprKind::Access(_, steps) => steps.iter().any(is_splat),
        _ => true,
    }
}

/// The keys and values of a known collection, tuple or object. A set's elements are their own keys.
pub(crate) fn key_value_pairs(collection: &Value) -> impl Iterator<Item = (Value, Value)> {
    let entries = collection.entries().into_iter().flatten().map(|(key, value)| (key.clone().into(), value.clone()));
    let is_set = matches!(collection.data(), Data::Set(_));
    let key = move |index: usize, element: &Value| if is_set { element.clone() } else { Value::number(index) };
    let elements = collection.elements().unwrap_or_default().iter().enumerate();
    entries.chain(elements.map(move |(index, element)| (key(index, element), element.clone())))
}
