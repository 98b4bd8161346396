//! The course of one test file: its runs in order, and then the destruction of what they have made.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use terrane_hcl::TestProgram;
use terrane_hcl::config::merge_requirements;
use terrane_hcl::config::test::{Command, Known, Run, Setup, TestFile};
use terrane_run::blocking;
use terrane_run::fetch::Requirements;
use terrane_run::model::{Advice, Code, Diagnostic, Diagnostics, Plan, PlanMode, PlanOptions, State};
use terrane_run::store::{Backend, Local};

use crate::report::{Cleanup, Details, FileReport, RunReport, Status};
use crate::run::{Job, Performed};
use crate::states::{Leftover, Record, States};
use crate::{OldFiles, Tester};

/// One test file while it runs.
struct FileRun<'a> {
    tester: &'a Tester<'a>,
    file: &'a Arc<TestFile>,
    requirements: &'a Requirements,
    states: States,
    known: Known,
}

impl Tester<'_> {
    /// Runs `file`, with its states in a new directory of `home`.
    pub(crate) async fn test_file(&self, file: &Arc<TestFile>, requirements: &Requirements, home: &Path) -> FileReport {
        let mut report = FileReport::pending(file);
        let states = match States::create(home, self.runner.state_context().codec()) {
            Ok(states) => states,
            Err(error) => {
                if let Some(first) = report.runs.first_mut() {
                    first.status = Status::Error;
                    first.diagnostics.push(cannot_keep(home, &error));
                }
                self.reporter.finished(&report);
                return report;
            }
        };
        let mut running = FileRun { tester: self, file, requirements, states, known: Known::default() };
        for (index, run) in report.runs.iter_mut().enumerate() {
            if self.stop.is_requested() {
                break;
            }
            *run = running.run(index).await;
            if run.status == Status::Error {
                break;
            }
        }
        self.reporter.finished(&report);
        let mut states = running.states;
        for (number, record) in states.to_destroy() {
            let file = Ok((Arc::clone(file), requirements.clone()));
            let cleanup = self.destroy(file, &mut states, number, record, false).await;
            self.reporter.cleaned_up(&cleanup);
        }
        self.finish(states);
        report
    }

    /// Destroys the objects that an earlier test has left. `files` are in the order of its records.
    pub(crate) async fn destroy_leftover(&self, Leftover(mut states): Leftover, files: OldFiles) {
        for ((number, record), file) in states.to_destroy().into_iter().zip(files) {
            let file = file.map(|file| {
                let requirements = merge_requirements(file.provider_requirements());
                (Arc::new(file), requirements)
            });
            let cleanup = self.destroy(file, &mut states, number, record, true).await;
            self.reporter.cleaned_up(&cleanup);
        }
        self.finish(states);
    }

    /// Destroys the objects of state `number`, with the providers, variables and mocks of the run that last changed it.
    async fn destroy(
        &self,
        file: Result<(Arc<TestFile>, Requirements), Diagnostics>,
        states: &mut States,
        number: usize,
        record: Record,
        is_leftover: bool,
    ) -> Cleanup {
        let path = states.path(number);
        let run = file.as_ref().ok().and_then(|(file, _)| Some(file.runs.get(record.run)?.name.clone()));
        let destroy = async {
            let (file, requirements) = file?;
            let Setup { program, mocks, .. } =
                set_up(&file, record.run, record.known(), TestFile::set_up_destroy).await?;
            let options = &PlanOptions { mode: PlanMode::Destroy, ..PlanOptions::default() };
            let places = (is_leftover && !self.options.trusts_settings).then(|| record.places.clone());
            let job = Job { program: &program, mocks, requirements: &requirements, state: &path, options, places };
            Ok(self.perform(job, |_| Ok(true)).await)
        };
        let mut performed =
            destroy.await.unwrap_or_else(|errors| Performed { of_plan: errors, ..Performed::default() });
        if performed.state.is_none() {
            performed.state = self.read_state(&path).await;
        }
        // The run has shown the module's warnings already, and its conditions no longer matter.
        let is_news = |it: &Diagnostic| it.is_error() || it.span.is_none() && it.code.is_none() && it.advice.is_none();
        let mut diagnostics: Diagnostics =
            performed.of_plan.into_iter().chain(performed.of_apply.into_iter().flatten()).filter(is_news).collect();
        let is_empty = performed.state.as_ref().is_some_and(|state| state.managed().next().is_none());
        // After an error, the journal may still have an interrupted create to tell of. But without a key nobody
        // could read it.
        if is_empty && !diagnostics.has_errors() || !self.has_key {
            diagnostics.absorb(states.forget(number).map_err(|error| cannot_keep(&path, &error)));
        }
        Cleanup {
            file: record.file,
            run: run.unwrap_or_default(),
            is_leftover,
            diagnostics,
            destroyed: performed.destroyed,
            remaining: performed.state.filter(|_| !is_empty),
            kept: self.has_key.then(|| (path, self.runner.state_context().codec().clone())),
        }
    }

    async fn read_state(&self, path: &Path) -> Option<State> {
        let (stored, _) = Local::at(path).with_codec(self.runner.state_context().codec()).read_diverged().await.ok()?;
        Some(stored.recover().state)
    }

    fn finish(&self, states: States) {
        if let Err(error) = states.finish() {
            let detail = format!("The test's empty states could not be removed: {error}.");
            self.reporter.warn(&Diagnostic::warning("Cannot clean up after the test", detail).into());
        }
    }
}

fn cannot_keep(path: &Path, error: &std::io::Error) -> Diagnostic {
    Diagnostic::error("Cannot keep the test's state", format!("Cannot write {}: {error}.", path.display()))
}

type SetUp = fn(&TestFile, &Run, &Known) -> Result<Setup, Diagnostics>;

async fn set_up(file: &Arc<TestFile>, index: usize, known: Known, how: SetUp) -> Result<Setup, Diagnostics> {
    let file = Arc::clone(file);
    blocking(move || {
        let missing = || Diagnostic::error("Cannot clean up after an earlier test", "Its record is damaged.");
        how(&file, file.runs.get(index).ok_or_else(missing)?, &known)
    })
    .await
}

impl FileRun<'_> {
    async fn run(&mut self, index: usize) -> RunReport {
        let began = Instant::now();
        let mut report = RunReport::skipped(&self.file.runs[index].name);
        let outcome = self.try_run(index, &mut report).await;
        report.status = report.diagnostics.absorb(outcome).unwrap_or(Status::Error);
        RunReport { elapsed: began.elapsed(), ..report }
    }

    async fn try_run(&mut self, index: usize, report: &mut RunReport) -> Result<Status, Diagnostics> {
        let file = self.file;
        let run = &file.runs[index];
        let Setup { program, mocks, known, warnings } =
            set_up(file, index, self.known.clone(), TestFile::set_up).await?;
        report.diagnostics.extend(warnings);
        // A state has the number of the first run that uses it.
        let number = file.runs.iter().position(|other| other.state_key == run.state_key).unwrap_or(index);
        let path = self.states.path(number);
        let job = Job {
            program: &program,
            mocks,
            requirements: self.requirements,
            state: &path,
            options: &PlanOptions { allow_deferral: run.command == Command::Apply, ..run.options.clone() },
            places: None,
        };
        let states = &mut self.states;
        let providers = self.tester.providers;
        let approve = |plan: &Plan| {
            if run.command == Command::Plan {
                return Ok(false);
            }
            let facts = providers.facts();
            match states.record(number).filter(|_| facts.hides_real_objects(&plan.prior)) {
                // This run could not destroy those, so the earlier one's record stays.
                Some(earlier) => facts.check_destroyable_in(&earlier.places, plan)?,
                None => {
                    let record = Record::new(file.name(), file.text(), index, &known, facts.places.lock().clone());
                    states.keep(number, record).map_err(|error| cannot_keep(&path, &error))?;
                }
            }
            Ok(true)
        };
        let Performed { plan, of_plan, of_apply, state, schemas, .. } = self.tester.perform(job, approve).await;
        report.diagnostics.extend(settle(&program, run, of_plan, of_apply).into_result()?);

        let state = match (run.command, &plan) {
            (Command::Plan, Some(plan)) => plan.prior.clone(),
            _ => state.unwrap_or_default(),
        };
        if self.tester.options.is_verbose {
            report.details = match run.command {
                Command::Plan => plan.map(|plan| {
                    let module = program.configuration().describe(&schemas);
                    Details::Plan(Box::new(plan), schemas, module)
                }),
                Command::Apply => Some(Details::State(Box::new(state.clone()), schemas)),
            };
        }
        let shared = Arc::clone(file);
        let (verdict, reasons, outputs) = blocking(move || Ok(program.check(&shared.runs[index], &state))).await?;
        report.diagnostics.extend(reasons);
        self.known.runs.insert(run.name.clone(), outputs);
        Ok(verdict.into())
    }
}

/// The diagnostics of a run that are left once `expect_failures` has taken its own.
fn settle(program: &TestProgram, run: &Run, of_plan: Diagnostics, of_apply: Option<Diagnostics>) -> Diagnostics {
    match (run.command, of_apply) {
        (Command::Plan, _) => program.settle_expected_failures(run, of_plan).map(|it| match it.advice {
            Some(Advice::AllowDeferral) => it.reworded(|_| "With `command = apply`, a later round plans this."),
            _ => it,
        }),
        // The apply checks the `check` blocks again, and only that counts.
        (Command::Apply, Some(of_apply)) => {
            let of_plan =
                of_plan.into_iter().filter(|it| !it.is(Code::CheckAssertion) && !program.is_expected(run, it));
            of_plan.chain(program.settle_expected_failures(run, of_apply)).collect()
        }
        (Command::Apply, None) => {
            let detail = "A failure that this run expects came in its plan, so there was nothing to apply. Give the run \
                          `command = plan`.";
            let is_early = of_plan.iter().any(|it| it.is_error() && program.is_expected(run, it));
            of_plan
                .into_iter()
                .chain(is_early.then(|| Diagnostic::warning("Expected failure while planning", detail)))
                .collect()
        }
    }
}
