//! What happens around a troubled run: a second writer comes, and the run's results are merged with what that wrote.

use std::collections::BTreeSet;

use terrane_engine::{Divergence, Merged, Side, Unsaved, next_version};
use terrane_model::{PlanOptions, Record, State, Stored};

use super::audit::{self, Verdict, require};
use super::history::{History, Sabotage};
use super::store::Kind;
use super::{Census, scenario};
use crate::world::Thing;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Writer {
    /// It goes on from the journal, if the backend has that.
    Terrane,
    /// It sees only the state, and leaves the journal as it is.
    OpenTofu,
}

impl History {
    /// Someone applies the same program or another one, in a directory of their own. True if the journal has then
    /// diverged.
    pub(super) async fn second_writer(
        &mut self,
        writer: Writer,
        things: &[Thing],
        census: &mut Census,
    ) -> Verdict<bool> {
        census.count(format!("a second writer: {writer:?}"));
        self.trace.push(format!("== a second writer: {writer:?}"));
        let things = if self.dice.one_in(2) { things.to_vec() } else { scenario::edit(&mut self.dice, things) };
        let options =
            if self.dice.one_in(2) { PlanOptions::default() } else { scenario::options(&mut self.dice, &things) };
        let sees_journal = writer == Writer::Terrane && matches!(self.kind, Kind::Journal(_));
        let mut other = History { looks_up: false, sabotage: None, ..self.clone() };
        if !sees_journal {
            other.stored.journal.clear();
            other.kind = Kind::Plain;
            other.adopted.extend(other.cloud.objects().into_keys());
        }
        let run = other.start(&things, None);
        let verdict = match other.plan(&run, &options).await {
            Ok(Some((plan, _))) => Box::pin(other.apply(&run, &things, &plan, census)).await.map(drop),
            refused => refused.map(drop),
        };
        self.trace = other.trace;
        verdict?;

        self.cloud = other.cloud;
        self.had_second_writer = true;
        // No state records what the objects of the two runs have been made from.
        self.adopted.extend(self.cloud.objects().into_keys());
        if sees_journal {
            self.stored = other.stored;
            self.strays = other.strays;
            return Ok(false);
        }
        if other.stored.state == self.stored.state {
            return Ok(false);
        }
        self.stored.state = other.stored.state;
        self.stored.note_other_writer();
        Ok(self.stored.journal.iter().any(|record| matches!(record, Record::End { writes, .. } if !writes.is_empty())))
    }

    /// `state push errored.tfstate`, and `state recover` for its conflicts. `prior` is what the run began with.
    pub(super) fn rescue(
        &mut self,
        unsaved: &Unsaved,
        prior: &State,
        diverged: bool,
        is_alone: bool,
        census: &mut Census,
    ) -> Verdict {
        census.count("merged errored.tfstate");
        let divergence = Divergence::of_unsaved(&self.stored, diverged, unsaved).ok_or("the journal is not its own")?;
        require(!is_alone || !divergence.overtaken, || "the run's own checkpoint was taken for another's".into())?;
        let has_unsaved_results = divergence.has_unsaved_results();
        let known = audit::recorded(&self.theirs(diverged));
        self.merge(divergence, &unsaved.state, prior, diverged, census)?;

        let is_new = |id: &String| !known.contains_key(id) && self.cloud.objects().contains_key(id);
        let news = audit::recorded(&self.stored.state).into_keys().find(is_new);
        require(has_unsaved_results || news.is_none(), || format!("an apply would have gone on without {news:?}"))?;
        let is_whole = self.stored.state.objects == unsaved.state.objects;
        require(!is_alone || is_whole, || "nobody else wrote, yet the state is not the rescued one".into())
    }

    /// `state recover` after a kill and another tool's write. `ours` is what the killed run had stored.
    pub(super) fn recover(&mut self, ours: &State, prior: &State, census: &mut Census) -> Verdict {
        census.count("merged a journal");
        self.merge(Divergence::of(&self.stored, true), ours, prior, true, census)
    }

    fn theirs(&self, diverged: bool) -> State {
        if diverged { self.stored.state.clone() } else { self.stored.recover().state }
    }

    fn merge(
        &mut self,
        mut divergence: Divergence,
        ours: &State,
        prior: &State,
        diverged: bool,
        census: &mut Census,
    ) -> Verdict {
        let mut asked = BTreeSet::new();
        for difference in &mut divergence.differences {
            if difference.choice.is_none() {
                census.count("chose a side in a conflict");
                difference.choice = Some(if self.dice.one_in(2) { Side::Journal } else { Side::State });
                asked.insert(difference.instance.to_string());
            }
            self.trace.push(format!("== {:?} {}: {}", difference.choice, difference.instance, difference.description));
        }
        let theirs = self.theirs(diverged);
        let Merged { mut state, rejected, open, .. } = divergence.resolve().map_err(|error| error.to_string())?;
        match self.sabotage {
            Some(Sabotage::PushedOver) => state = ours.clone(),
            Some(Sabotage::DroppedRescue) => state = theirs.clone(),
            _ => {}
        }

        let (rejected, cloud) = (rejected.unwrap_or_default(), self.cloud.objects());
        let merge = audit::Merge { prior, ours, theirs: &theirs, merged: &state, rejected: &rejected, asked: &asked };
        audit::merge_keeps_both_sides(&merge, &cloud)?;
        let kept = audit::recorded(&state);
        self.strays.extend(audit::recorded(&rejected).into_keys());
        self.strays.retain(|id| cloud.contains_key(id) && !kept.contains_key(id));
        next_version(&self.stored.state, &mut state).unwrap();
        self.stored = Stored { state, journal: open.into_iter().map(Record::Begin).collect() };
        Ok(())
    }
}
