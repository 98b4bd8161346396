//! The grammar of native expressions.

use terrane_model::value::{Number, NumberError, Str, Type, Value};
use terrane_model::{Diagnostic, Span};

use super::lexer::Kind;
use super::parser::{Parsed, Parser, mistake};
use super::{Access, AccessKind, BinaryOp, Call, Expr, ExprKind, For, Name, UnaryOp};

/// An operator and how tightly it binds.
fn binary_operator(kind: Kind) -> Option<(BinaryOp, u8)> {
    Some(match kind {
        Kind::Or => (BinaryOp::Or, 0),
        Kind::And => (BinaryOp::And, 1),
        Kind::Equal => (BinaryOp::Equal, 2),
        Kind::NotEqual => (BinaryOp::NotEqual, 2),
        Kind::Less => (BinaryOp::Less, 3),
        Kind::LessOrEqual => (BinaryOp::LessOrEqual, 3),
        Kind::Greater => (BinaryOp::Greater, 3),
        Kind::GreaterOrEqual => (BinaryOp::GreaterOrEqual, 3),
        Kind::Plus => (BinaryOp::Add, 4),
        Kind::Minus => (BinaryOp::Subtract, 4),
        Kind::Star => (BinaryOp::Multiply, 5),
        Kind::Slash => (BinaryOp::Divide, 5),
        Kind::Percent => (BinaryOp::Remainder, 5),
        _ => return None,
    })
}

impl Parser<'_> {
    pub(super) fn whole_expression(mut self) -> Result<Expr, Diagnostic> {
        let expression = self.expression().map_err(|mistake| *mistake)?;
        self.expect(Kind::End, "Extra characters after expression", "Only one expression is expected here.")
            .map_err(|mistake| *mistake)?;
        Ok(expression)
    }

    pub(super) fn expression(&mut self) -> Parsed<Expr> {
        self.nested(|p| {
            let start = p.start();
            let condition = p.binary(0)?;
            if p.eat(Kind::Question) { p.branches(condition, start) } else { Ok(condition) }
        })
    }

    fn branches(&mut self, condition: Expr, start: usize) -> Parsed<Expr> {
        let then = self.expression()?;
        let detail = "Write a conditional as `condition ? if_true : if_false`.";
        self.expect(Kind::Colon, "Missing false expression in conditional", detail)?;
        let otherwise = self.expression()?;
        Ok(self.finish(ExprKind::Conditional { condition, then, otherwise }, start))
    }

    pub(super) fn finish(&self, kind: ExprKind, start: usize) -> Expr {
        Expr::new(kind, self.span_from(start))
    }

    /// Operands joined by operators that bind at least as tightly as `loosest`.
    fn binary(&mut self, loosest: u8) -> Parsed<Expr> {
        let start = self.start();
        let mut left = self.operand()?;
        while let Some((_, level)) = binary_operator(self.peek()).filter(|(_, level)| *level >= loosest) {
            let mut rest = Vec::new();
            while let Some((operator, _)) = binary_operator(self.peek()).filter(|(_, next)| *next == level) {
                self.advance();
                rest.push((operator, self.nested(|p| p.binary(level + 1))?));
            }
            left = self.finish(ExprKind::Binary(left, rest), start);
        }
        Ok(left)
    }

    fn operand(&mut self) -> Parsed<Expr> {
        let start = self.start();
        let term = self.term()?;
        let steps = self.steps()?;
        if steps.is_empty() {
            return Ok(term);
        }
        Ok(self.access(term, steps, start))
    }

    fn access(&self, mut source: Expr, mut steps: Vec<Access>, start: usize) -> Expr {
        // In `a.*.id[count.index]` the splat gets a node of its own, so that its value can be remembered.
        let after_splat = steps.iter().position(|step| matches!(step.kind, AccessKind::Splat(_))).map(|at| at + 1);
        if let Some(after) = after_splat.filter(|after| *after < steps.len()) {
            let rest = steps.split_off(after);
            let span = source.span().to(&steps[after - 1].span);
            source = Expr::new(ExprKind::Access(source, std::mem::replace(&mut steps, rest)), span);
        }
        self.finish(ExprKind::Access(source, steps), start)
    }

    fn steps(&mut self) -> Parsed<Vec<Access>> {
        let mut steps = Vec::new();
        loop {
            let start = self.start();
            let kind = match self.peek() {
                Kind::Dot => self.dotted()?,
                Kind::OpenBracket => self.bracketed()?,
                _ => return Ok(steps),
            };
            steps.push(Access { kind, span: self.span_from(start) });
        }
    }

    fn dotted(&mut self) -> Parsed<AccessKind> {
        self.advance();
        if !self.eat(Kind::Star) {
            return self.after_dot();
        }
        // The old splat `.*` takes only the dotted steps that follow. `[*]` takes them all.
        let mut each = Vec::new();
        loop {
            let start = self.start();
            if !self.eat(Kind::Dot) {
                return Ok(AccessKind::Splat(each));
            }
            each.push(Access { kind: self.after_dot()?, span: self.span_from(start) });
        }
    }

    fn after_dot(&mut self) -> Parsed<AccessKind> {
        match self.peek() {
            Kind::Identifier => Ok(AccessKind::Attribute(self.advance().into())),
            Kind::Number if self.peek_text().contains('.') => {
                Err(self.unexpected("Invalid legacy index syntax", "Write indexes in brackets, as in `a[0][1]`."))
            }
            Kind::Number => self.number().map(AccessKind::Index),
            Kind::Star => Err(self.unexpected("Nested splat expression not allowed", "To nest splats, use `[*]`.")),
            _ => Err(self.unexpected("Invalid attribute name", "A dot is followed by an attribute's name.")),
        }
    }

    fn bracketed(&mut self) -> Parsed<AccessKind> {
        self.advance();
        if self.eat(Kind::Star) {
            self.expect(Kind::CloseBracket, "Missing close bracket on splat index", "Write a splat as `[*]`.")?;
            return self.nested(Self::steps).map(AccessKind::Splat);
        }
        self.with_lines(false, |p| {
            let key = p.expression()?;
            p.expect(Kind::CloseBracket, "Missing close bracket on index", "An index ends with `]`.")?;
            Ok(AccessKind::Index(key))
        })
    }

    fn term(&mut self) -> Parsed<Expr> {
        let start = self.start();
        let kind = match self.peek() {
            Kind::Number => return self.number(),
            Kind::OpenQuote | Kind::OpenHeredoc => return self.string(),
            Kind::Identifier => self.named(),
            Kind::Minus => self.unary(UnaryOp::Negate),
            Kind::Not => self.unary(UnaryOp::Not),
            Kind::OpenParen => self.with_lines(false, Self::group),
            Kind::OpenBracket => self.with_lines(false, Self::tuple),
            Kind::OpenBrace => self.with_lines(false, Self::object),
            Kind::End => Err(self.unexpected("Missing expression", "The text ends where an expression should be.")),
            Kind::Less => Err(self.unexpected(
                "Invalid expression",
                "An expression should begin here. A heredoc's line must end right after <<WORD, without even a space.",
            )),
            _ => Err(self.unexpected("Invalid expression", "An expression should begin here.")),
        };
        Ok(self.finish(kind?, start))
    }

    fn number(&mut self) -> Parsed<Expr> {
        let Name { text, span } = self.name();
        match text.parse::<Number>() {
            Ok(number) => Ok(Expr::new(ExprKind::Literal(Value::number(number)), span)),
            Err(NumberError::OutOfRange) => {
                Err(mistake("Invalid number literal", "A number's exponent is at most about ±19728.", &span))
            }
            Err(_) => Err(mistake("Invalid number literal", "This is not a number. If it is text, quote it.", &span)),
        }
    }

    fn unary(&mut self, operator: UnaryOp) -> Parsed<ExprKind> {
        self.advance();
        Ok(ExprKind::Unary(operator, self.nested(Self::operand)?))
    }

    fn group(&mut self) -> Parsed<ExprKind> {
        self.advance();
        let inner = self.expression()?;
        self.expect(Kind::CloseParen, "Unbalanced parentheses", "A `)` is expected here.")?;
        Ok(ExprKind::Group(inner))
    }

    fn named(&mut self) -> Parsed<ExprKind> {
        let start = self.start();
        let first = self.advance();
        if matches!(self.peek(), Kind::OpenParen | Kind::DoubleColon) {
            return self.call(first, start);
        }
        Ok(match first {
            "true" => ExprKind::Literal(Value::bool(true)),
            "false" => ExprKind::Literal(Value::bool(false)),
            "null" => ExprKind::Literal(Value::null(Type::Dynamic)),
            name => ExprKind::Variable(name.into()),
        })
    }

    fn call(&mut self, first: &str, start: usize) -> Parsed<ExprKind> {
        let mut name = first.to_owned();
        while self.eat(Kind::DoubleColon) {
            name += "::";
            name += self.expect(Kind::Identifier, "Missing function name", "`::` is followed by a name.")?;
        }
        let name = Name { text: name.into(), span: self.span_from(start) };
        self.expect(Kind::OpenParen, "Missing open parenthesis", "A function's name is followed by `(`.")?;
        self.with_lines(false, |p| {
            let mut arguments = Vec::new();
            let mut expand_last = false;
            while !p.eat(Kind::CloseParen) {
                arguments.push(p.expression()?);
                if p.eat(Kind::Ellipsis) {
                    p.expect(
                        Kind::CloseParen,
                        "Missing closing parenthesis",
                        "Only the last argument can have `...`.",
                    )?;
                    expand_last = true;
                    break;
                }
                p.separator(Kind::CloseParen, "Missing argument separator", "Unterminated function call", &name.span)?;
            }
            Ok(ExprKind::Call(Call { name, arguments, expand_last }))
        })
    }

    /// Takes the comma after an item, unless `closer` follows.
    fn separator(&mut self, closer: Kind, missing: &str, unterminated: &str, opening: &Span) -> Parsed<()> {
        match self.peek() {
            next if next == closer || self.eat(Kind::Comma) => Ok(()),
            Kind::End => Err(mistake(unterminated, "The text ends before the bracket that closes this.", opening)),
            _ => Err(self.unexpected(missing, "A comma or the closing bracket is expected here.")),
        }
    }

    fn tuple(&mut self) -> Parsed<ExprKind> {
        let opening = self.name().span;
        if self.at_keyword("for") {
            return self.for_expression(Kind::CloseBracket);
        }
        let mut items = Vec::new();
        while !self.eat(Kind::CloseBracket) {
            items.push(self.expression()?);
            let unterminated = "Unterminated tuple constructor expression";
            self.separator(Kind::CloseBracket, "Missing item separator", unterminated, &opening)?;
        }
        Ok(ExprKind::Tuple(items))
    }

    fn object(&mut self) -> Parsed<ExprKind> {
        let opening = self.name().span;
        if self.at_keyword("for") {
            return self.for_expression(Kind::CloseBrace);
        }
        let mut pairs = Vec::new();
        while !self.eat(Kind::CloseBrace) {
            pairs.push(self.with_lines(true, |p| p.pair(&opening))?);
        }
        Ok(ExprKind::Object(pairs))
    }

    fn pair(&mut self, opening: &Span) -> Parsed<(Expr, Expr)> {
        const UNTERMINATED: &str = "Unterminated object constructor expression";
        let word = (self.peek() == Kind::Identifier).then(|| self.peek_text());
        let mut key = self.expression()?;
        if let (Some(word), ExprKind::Literal(_)) = (word, key.kind()) {
            // As keys, `true`, `false` and `null` are names like any other.
            key = Expr::new(ExprKind::Variable(word.into()), key.span().clone());
        }
        if !self.eat(Kind::Assign) && !self.eat(Kind::Colon) {
            let summary = match self.peek() {
                Kind::Newline | Kind::Comma => "Missing attribute value",
                Kind::End => UNTERMINATED,
                _ => "Missing key/value separator",
            };
            return Err(self.unexpected(summary, "Each key of an object is followed by `=` and a value."));
        }
        let value = self.expression()?;
        if !self.eat(Kind::Newline) {
            self.separator(Kind::CloseBrace, "Missing attribute separator", UNTERMINATED, opening)?;
        }
        Ok((key, value))
    }

    /// `for key, value in collection`.
    pub(super) fn loop_header(&mut self, summary: &str) -> Parsed<(Option<Str>, Str, Expr)> {
        const FORM: &str = "A loop begins with `for value in collection` or `for key, value in collection`.";
        self.advance();
        let mut key_name = None;
        let mut value_name = self.expect(Kind::Identifier, summary, FORM)?;
        if self.eat(Kind::Comma) {
            key_name = Some(std::mem::replace(&mut value_name, self.expect(Kind::Identifier, summary, FORM)?));
        }
        if !self.at_keyword("in") {
            return Err(self.unexpected(summary, FORM));
        }
        self.advance();
        Ok((key_name.map(Str::from), value_name.into(), self.expression()?))
    }

    fn for_expression(&mut self, closer: Kind) -> Parsed<ExprKind> {
        const INVALID: &str = "Invalid 'for' expression";
        let (key_name, value_name, collection) = self.loop_header(INVALID)?;
        self.expect(Kind::Colon, INVALID, "The collection is followed by a colon.")?;
        let mut key = None;
        let mut value = self.expression()?;
        let mut group = false;
        if closer == Kind::CloseBrace {
            self.expect(Kind::Arrow, INVALID, "A loop in braces builds an object, so it needs `key => value`.")?;
            key = Some(std::mem::replace(&mut value, self.expression()?));
            group = self.eat(Kind::Ellipsis);
        } else if matches!(self.peek(), Kind::Arrow | Kind::Ellipsis) {
            return Err(self.unexpected(INVALID, "A loop in brackets builds a tuple. For `=>` and `...`, use braces."));
        }
        let mut condition = None;
        if self.at_keyword("if") {
            self.advance();
            condition = Some(self.expression()?);
        }
        self.expect(closer, INVALID, "The loop's closing bracket is expected here.")?;
        Ok(ExprKind::For(For { key_name, value_name, collection, key, value, group, condition }))
    }
}
