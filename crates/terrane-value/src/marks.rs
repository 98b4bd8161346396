//! Marks: labels that follow a value through every computation.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::{BitOr, BitOrAssign};

use crate::{Data, Path, Step, Value};

/// A set of marks.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Marks(u8);

impl Marks {
    /// No marks.
    pub const NONE: Marks = Marks(0);
    /// The value is never shown.
    pub const SENSITIVE: Marks = Marks(1);
    /// The value is never stored.
    pub const EPHEMERAL: Marks = Marks(2);
    /// The value comes from an instance that has no object, and that a partial run leaves out. If it is unknown, it
    /// will still be after the apply. Only the planner's search for such values sets this mark.
    pub const LEFT_OUT: Marks = Marks(4);

    /// Whether it has all of `other`.
    pub fn contains(self, other: Marks) -> bool {
        self.0 & other.0 == other.0
    }

    /// These marks, less those of `other`.
    pub fn without(self, other: Marks) -> Marks {
        Marks(self.0 & !other.0)
    }

    /// Whether there are none.
    pub fn is_empty(self) -> bool {
        self == Marks::NONE
    }
}

impl BitOr for Marks {
    type Output = Marks;

    fn bitor(self, other: Marks) -> Marks {
        Marks(self.0 | other.0)
    }
}

impl BitOrAssign for Marks {
    fn bitor_assign(&mut self, other: Marks) {
        self.0 |= other.0;
    }
}

impl FromIterator<Marks> for Marks {
    fn from_iter<I: IntoIterator<Item = Marks>>(all: I) -> Marks {
        all.into_iter().fold(Marks::NONE, Marks::bitor)
    }
}

impl fmt::Debug for Marks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = [(Marks::SENSITIVE, "sensitive"), (Marks::EPHEMERAL, "ephemeral"), (Marks::LEFT_OUT, "left out")];
        let names: Vec<_> = all.into_iter().filter(|(mark, _)| self.contains(*mark)).map(|(_, name)| name).collect();
        if names.is_empty() { f.write_str("unmarked") } else { f.write_str(&names.join(", ")) }
    }
}

impl Value {
    /// The marks on the value itself.
    pub fn marks(&self) -> Marks {
        self.marks
    }

    /// The marks on the value and on everything in it.
    pub fn deep_marks(&self) -> Marks {
        if self.is_known() { self.marks | self.summary().marks } else { self.marks }
    }

    /// The value with `marks` added.
    pub fn with_marks(self, marks: Marks) -> Value {
        Value { marks: self.marks | marks, ..self }
    }

    /// The value without its own marks. What it holds keeps theirs.
    pub fn unmarked(self) -> Value {
        Value::new(self.data)
    }

    /// The value with no marks anywhere.
    pub fn unmarked_deep(&self) -> Value {
        self.without_marks_deep(self.deep_marks())
    }

    /// The value with `marks` removed everywhere.
    pub fn without_marks_deep(&self, marks: Marks) -> Value {
        let below = self.summary().marks;
        let data = if below.without(marks) == below {
            self.data.clone()
        } else {
            self.map_children(|child| child.without_marks_deep(marks)).data
        };
        Value { data, marks: self.marks.without(marks) }
    }

    /// Where the marks are, parents before their children.
    pub fn marked_paths(&self) -> Vec<(Path, Marks)> {
        let mut found = Vec::new();
        self.collect_marks(&mut Path::default(), &mut found);
        found
    }

    fn collect_marks(&self, path: &mut Path, found: &mut Vec<(Path, Marks)>) {
        if !self.marks.is_empty() {
            found.push((path.clone(), self.marks));
        }
        if self.summary().marks.is_empty() {
            return;
        }
        for (step, child) in self.children() {
            path.push(step);
            child.collect_marks(path, found);
            path.pop();
        }
    }

    /// The value with marks added at each path. Paths that lead nowhere are ignored.
    pub fn with_marked_paths(self, paths: &[(Path, Marks)]) -> Value {
        self.mark_below(paths.iter().map(|(path, marks)| (&path[..], *marks)).collect())
    }

    fn mark_below(mut self, paths: Vec<(&[Step], Marks)>) -> Value {
        let mut by_index = BTreeMap::<usize, Vec<_>>::new();
        let mut by_key = BTreeMap::<&str, Vec<_>>::new();
        for (path, marks) in paths {
            match (path, &self.data) {
                ([], _) => self.marks |= marks,
                ([Step::Index(index), rest @ ..], Data::List(_) | Data::Tuple(_)) => {
                    by_index.entry(*index).or_default().push((rest, marks));
                }
                ([Step::Attribute(key) | Step::Key(key), rest @ ..], _) => {
                    by_key.entry(key).or_default().push((rest, marks));
                }
                // A set carries the marks of its elements.
                (_, Data::Set(_)) if self.at_steps(path).is_some() => self.marks |= marks,
                _ => {}
            }
        }
        let mark =
            |child: &Value, paths: Option<_>| paths.map_or_else(|| child.clone(), |p| child.clone().mark_below(p));
        match (self.elements(), self.entries()) {
            (Some(items), _) if !by_index.is_empty() => self.with_elements(
                items.iter().enumerate().map(|(index, item)| mark(item, by_index.remove(&index))).collect(),
            ),
            (_, Some(entries)) if !by_key.is_empty() => self.with_entries(
                entries.iter().map(|(key, item)| (key.clone(), mark(item, by_key.remove(&**key)))).collect(),
            ),
            _ => self,
        }
    }
}
