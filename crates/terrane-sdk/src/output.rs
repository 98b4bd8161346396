//! Values that a run will know.

use std::fmt;
use std::ops::Deref;

use terrane_model::value::Step;

use crate::expr::{Binder, Call, ClosureError, Expr, Kind, Part};
use crate::site::Site;
use crate::{Data, Dependency, Json, Map, ToOutput};

/// A value that the run will know, with the resources that it comes from. Cloning is cheap.
///
/// In a preview it may be unknown, and so is then whatever is computed from it. Whatever is computed from a secret is
/// secret. It has no `Display`, so that it cannot end up in `format!`: use [`interpolate!`](crate::interpolate).
///
/// An output of a generated struct has a getter for each field. A getter picks out one part, which may be known while
/// others are not. The parts of a null are null.
///
/// Closures must be pure. They run while planning and again while applying, and not at all while their input is
/// unknown. A panic in one fails the run like any error, and what has been done stays in the state.
pub struct Output<T: Data>(T::Fields);

/// Joins outputs and plain values into one output: a tuple, a `Vec`, an array or a map of them.
///
/// ```
/// # use terrane_sdk::prelude::*;
/// # let (host, port) = (Output::new("db"), Output::new(5432));
/// let address = all((&host, &port)).map(|(host, port)| format!("{host}:{port}"));
/// ```
pub fn all<J: ToOutput>(parts: J) -> Output<J::Value> {
    Output::of(parts.to_expr())
}

// A new public method would hide the generated getter of its name, and so break programs. Add a function instead.
impl<T: Data> Output<T> {
    pub(crate) fn of(expr: Expr) -> Self {
        Self(expr.into())
    }

    pub(crate) fn expr(&self) -> &Expr {
        self.0.as_ref()
    }

    /// A plain value as an output, for a list or a branch that has outputs too.
    pub fn new(value: impl ToOutput<Value = T>) -> Self {
        all(value)
    }

    /// The same value as a secret. Plans, events and messages hide it, **but the state holds it in the clear**.
    pub fn secret(value: impl ToOutput<Value = T>) -> Self {
        Self::of(Expr::new(Kind::Secret(value.to_expr())))
    }

    /// Computes a value from this one.
    #[track_caller]
    pub fn map<U: Data>(&self, compute: impl Fn(T) -> U + Send + Sync + 'static) -> Output<U> {
        self.call(&[], move |value| Ok(compute(value).into_expr()))
    }

    /// Computes a value from this one, or fails the run. The error is not shown if this value is secret.
    #[track_caller]
    pub fn try_map<U: Data, E: fmt::Display>(
        &self,
        compute: impl Fn(T) -> Result<U, E> + Send + Sync + 'static,
    ) -> Output<U> {
        self.call(&[], move |value| {
            compute(value).map(U::into_expr).map_err(|error| ClosureError::Refused { message: error.to_string() })
        })
    }

    /// Chooses or builds another output from this value.
    ///
    /// The order of work is fixed before any closure runs, so `uses` lists the outputs or resources that the result
    /// may come from. Unlike the inputs of [`all`], they need not be known for the closure to run.
    #[track_caller]
    pub fn apply<U: Data>(
        &self,
        uses: &[&dyn Dependency],
        choose: impl Fn(T) -> Output<U> + Send + Sync + 'static,
    ) -> Output<U> {
        self.call(uses, move |value| Ok(choose(value).to_expr()))
    }

    #[track_caller]
    fn call<U: Data>(
        &self,
        uses: &[&dyn Dependency],
        compute: impl Fn(T) -> Result<Expr, ClosureError> + Send + Sync + 'static,
    ) -> Output<U> {
        Output::of(Expr::new(Kind::Call(Call {
            input: self.to_expr(),
            uses: uses.iter().map(|used| used.dependency()).collect(),
            closure: Box::new(move |value| compute(T::decode(value).map_err(ClosureError::Mismatch)?)),
            site: Site::caller(),
        })))
    }

    /// The same value for a closure that is to see a null as `None`. Without this, most nulls are errors there.
    pub fn nullable(&self) -> Output<Option<T>> {
        self.cast()
    }

    /// The same value as another type, such as `u16` for a number or `String` for [`Json`]. It is checked where it is
    /// used, and loses no precision on the way.
    pub fn cast<U: Data>(&self) -> Output<U> {
        Output::of(self.to_expr())
    }

    #[track_caller]
    fn choose<U: Data>(&self, step: Step) -> Output<U> {
        Output::of(self.expr().part(Part::Chosen(step, Site::caller())))
    }
}

impl<T: Data> Output<Vec<T>> {
    /// One element. The run fails if the list is too short.
    #[track_caller]
    pub fn at(&self, index: usize) -> Output<T> {
        self.choose(Step::Index(index))
    }

    /// Something of each element. `pick` is called once, now, with an output that stands for any of them.
    pub fn each<J: ToOutput>(&self, pick: impl FnOnce(Output<T>) -> J) -> Output<Vec<J::Value>> {
        let binder = Binder::default();
        let body = pick(Output::of(Expr::new(Kind::Item(binder.clone())))).to_expr();
        Output::of(Expr::new(Kind::Each { over: self.to_expr(), binder, body }))
    }
}

impl<T: Data> Output<Map<T>> {
    /// One entry. The run fails if there is none.
    #[track_caller]
    pub fn get(&self, key: &str) -> Output<T> {
        self.choose(Step::Key(key.into()))
    }
}

impl Output<Json> {
    /// One member of an object. The run fails if there is none.
    #[track_caller]
    pub fn get(&self, key: &str) -> Self {
        self.choose(Step::Key(key.into()))
    }

    /// One element of a list. The run fails if the list is too short.
    #[track_caller]
    pub fn at(&self, index: usize) -> Self {
        self.choose(Step::Index(index))
    }
}

impl<T: Data> Deref for Output<T> {
    type Target = T::Fields;

    fn deref(&self) -> &T::Fields {
        &self.0
    }
}

impl<T: Data> Clone for Output<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// Shows nothing of the value.
impl<T: Data> fmt::Debug for Output<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Output(..)")
    }
}
