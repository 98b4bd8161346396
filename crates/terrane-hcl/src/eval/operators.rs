//! Unary, binary and conditional operators.

use terrane_model::value::{Number, NumberError, Type, Value, unify};
use terrane_model::{Diagnostic, Span};

use super::{Interpreter, unknown};
use crate::syntax::{BinaryOp, Expr, UnaryOp};

/// An evaluated operand. Its mistakes count only if the result depends on it.
struct Operand {
    value: Value,
    problems: Vec<Diagnostic>,
    span: Span,
}

impl BinaryOp {
    /// The type of the operands, and that of the result.
    fn types(self) -> (Type, Type) {
        match self {
            Self::Or | Self::And => (Type::Bool, Type::Bool),
            Self::Equal | Self::NotEqual => (Type::Dynamic, Type::Bool),
            Self::Less | Self::LessOrEqual | Self::Greater | Self::GreaterOrEqual => (Type::Number, Type::Bool),
            Self::Add | Self::Subtract | Self::Multiply | Self::Divide | Self::Remainder => {
                (Type::Number, Type::Number)
            }
        }
    }

    fn apply(self, left: &Value, right: &Value) -> Result<Value, NumberError> {
        Ok(match self {
            Self::Or => left.or(right),
            Self::And => left.and(right),
            Self::Equal => left.equals(right).refine_not_null(),
            Self::NotEqual => left.equals(right).not(),
            Self::Less => left.less_than(right),
            Self::LessOrEqual => left.at_most(right),
            Self::Greater => left.greater_than(right),
            Self::GreaterOrEqual => left.at_least(right),
            Self::Add => left.arithmetic(right, Number::plus)?,
            Self::Subtract => left.arithmetic(right, Number::minus)?,
            Self::Multiply => left.arithmetic(right, Number::times)?,
            Self::Divide => left.arithmetic(right, Number::divided_by)?,
            Self::Remainder => left.arithmetic(right, Number::modulo)?,
        })
    }
}

impl Interpreter<'_> {
    fn operand(&mut self, expr: &Expr) -> Operand {
        let (value, problems) = self.attempt(expr);
        Operand { value, problems, span: expr.span().clone() }
    }

    /// Converts an operand, or records why it does not suit.
    fn coerce(&mut self, operand: &mut Operand, ty: &Type) -> bool {
        match operand.value.convert(ty) {
            Ok(value) => operand.value = value,
            Err(error) => {
                self.fail(
                    "Invalid operand",
                    format!("This operand does not suit its operator: {error}."),
                    &operand.span,
                );
                return false;
            }
        }
        true
    }

    pub(super) fn unary(&mut self, operator: UnaryOp, operand: &Expr) -> Value {
        let ty = if operator == UnaryOp::Not { Type::Bool } else { Type::Number };
        let mut operand = self.operand(operand);
        if !self.coerce(&mut operand, &ty) || !operand.problems.is_empty() {
            self.problems.append(&mut operand.problems);
            return Value::unknown(ty);
        }
        if operand.value.is_null() {
            self.fail("Operation failed", "An operator's argument must not be null.", &operand.span);
            return Value::unknown(ty);
        }
        if operator == UnaryOp::Not { operand.value.not() } else { operand.value.negate() }
    }

    pub(super) fn chain(&mut self, first: &Expr, rest: &[(BinaryOp, Expr)]) -> Value {
        let mut left = self.operand(first);
        for (operator, right) in rest {
            let right = self.operand(right);
            let (span, before) = (left.span.to(&right.span), self.problems.len());
            let value = self.binary(*operator, left, right, &span);
            left = Operand { value, problems: self.problems.split_off(before), span };
        }
        self.problems.append(&mut left.problems);
        left.value
    }

    fn binary(&mut self, operator: BinaryOp, mut left: Operand, mut right: Operand, span: &Span) -> Value {
        let (operand_type, result_type) = operator.types();
        let suited = self.coerce(&mut left, &operand_type) & self.coerce(&mut right, &operand_type);
        let marks = left.value.marks() | right.value.marks();
        if suited && let Some((value, problems)) = short_circuit(operator, &mut left, &mut right) {
            self.problems.append(problems);
            return value.with_marks(marks);
        }
        if !suited || !left.problems.is_empty() || !right.problems.is_empty() {
            self.problems.extend(left.problems.into_iter().chain(right.problems));
            return Value::unknown(result_type).with_marks(marks);
        }
        let detail = match operator.apply(&left.value, &right.value) {
            _ if operand_type != Type::Dynamic && (left.value.is_null() || right.value.is_null()) => {
                "An operator's argument must not be null.".to_owned()
            }
            Ok(value) => return value.with_marks(left.value.deep_marks() | right.value.deep_marks()),
            Err(error) => format!("This has no result: {error}."),
        };
        self.fail("Operation failed", detail, span);
        Value::unknown(result_type)
    }

    pub(super) fn conditional(&mut self, condition: &Expr, then: &Expr, otherwise: &Expr) -> Value {
        let (then, otherwise) = (self.operand(then), self.operand(otherwise));
        let untyped_null = |value: &Value| value.is_null() && value.is_untyped() && value.marks().is_empty();
        let ty = match (then.value.ty(), otherwise.value.ty()) {
            (_, ty) if untyped_null(&then.value) => ty,
            (ty, _) if untyped_null(&otherwise.value) => ty,
            (Type::Dynamic, _) | (_, Type::Dynamic) => Type::Dynamic,
            (a, b) if a == b => a,
            (a, b) => match unify(&[a.clone(), b.clone()]) {
                Some(ty) => ty,
                None => {
                    let secret = !(then.value.deep_marks() | otherwise.value.deep_marks()).is_empty();
                    let detail = format!("Both results must convert to one type, but {}.", mismatch(&a, &b, secret));
                    return self.fail("Inconsistent conditional result types", detail, &then.span.to(&otherwise.span));
                }
            },
        };

        let decision = self.eval(condition);
        let marks = decision.marks() | then.value.marks() | otherwise.value.marks();
        if !decision.is_known() {
            return unknown::either(&then.value, &otherwise.value, ty).with_marks(marks);
        }
        let (summary, detail, span) = match decision.convert(&Type::Bool).map(|decision| decision.as_bool()) {
            _ if decision.is_null() => {
                ("Null condition", "A condition is true or false, and this is null.".into(), condition.span())
            }
            Ok(Some(decision)) => {
                let taken = if decision { &then } else { &otherwise };
                self.problems.extend(taken.problems.iter().cloned());
                match taken.value.convert(&ty) {
                    Ok(value) => return value.with_marks(marks),
                    Err(error) => (
                        "Inconsistent conditional result types",
                        format!("This result has the wrong type: {error}."),
                        &taken.span,
                    ),
                }
            }
            _ => ("Incorrect condition type", "A condition must be of type bool.".into(), condition.span()),
        };
        self.fail(summary, detail, span);
        Value::unknown(ty)
    }
}

/// The result of `&&` or `||` if one side settles it, with the mistakes of that side. Null counts as false here.
fn short_circuit<'a>(
    operator: BinaryOp,
    left: &'a mut Operand,
    right: &'a mut Operand,
) -> Option<(Value, &'a mut Vec<Diagnostic>)> {
    let decisive = match operator {
        BinaryOp::Or => true,
        BinaryOp::And => false,
        _ => return None,
    };
    let truth = |operand: &Operand| operand.value.is_known().then(|| operand.value.as_bool() == Some(true));
    match (truth(left), truth(right)) {
        (Some(value), _) if value == decisive => Some((Value::bool(decisive), &mut left.problems)),
        (_, Some(value)) if value == decisive => Some((Value::bool(decisive), &mut right.problems)),
        (None, None) if !left.problems.is_empty() => None,
        (None, _) => Some((unknown::not_null(Type::Bool), &mut left.problems)),
        (_, None) => Some((unknown::not_null(Type::Bool), &mut right.problems)),
        _ => None,
    }
}

/// Says where two types first differ. With `secret`, it names no attributes, as the keys of a map may be secrets.
fn mismatch(a: &Type, b: &Type, secret: bool) -> String {
    match (a, b) {
        (Type::Object(_), Type::Object(_)) if secret => "their attributes differ".to_owned(),
        (Type::Object(x), Type::Object(y)) => {
            let differs = |name: &&_| x.attributes.get(*name) != y.attributes.get(*name);
            match x.attributes.keys().chain(y.attributes.keys()).find(differs) {
                Some(name) if let Some((a, b)) = a.attribute(name).zip(b.attribute(name)) => {
                    format!("in attribute {name:?} {}", mismatch(a, b, secret))
                }
                Some(name) => format!("only one of them has the attribute {name:?}"),
                None => "their attributes differ".to_owned(),
            }
        }
        (Type::Tuple(x), Type::Tuple(y)) => match x.iter().zip(y.iter()).enumerate().find(|(_, (a, b))| a != b) {
            Some((index, (a, b))) if x.len() == y.len() => format!("in element {index} {}", mismatch(a, b, secret)),
            _ => format!("the true tuple has length {} and the false tuple has length {}", x.len(), y.len()),
        },
        (Type::List(a), Type::List(b)) | (Type::Set(a), Type::Set(b)) | (Type::Map(a), Type::Map(b)) => {
            format!("in their elements {}", mismatch(a, b, secret))
        }
        _ => format!("the true value is {a} and the false value is {b}"),
    }
}
