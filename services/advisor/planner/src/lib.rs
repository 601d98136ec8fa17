//! The language-model timing policy: a model decides, block by block, on a sample of requests.
//!
//! It runs under several wordings, so that fragility shows. It knows nothing of files or terminals.

mod prompt;

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
};

use gaswise_llm::{Budget, Chat, Error};
use gaswise_timing::backtest::{PolicyReport, Report, Request, SampleScore, Study, WordingScore};
use prompt::{Action, WORDINGS};

/// A longer deadline is decided in this many steps.
const MAX_DECISIONS: u32 = 50;

pub struct Planner<'a> {
    pub chat: &'a Chat,
    /// How many requests are sampled.
    pub sample: usize,
    /// How many of them are with the model at once.
    pub concurrency: usize,
    /// Told how many runs of how many have ended, from any thread.
    pub progress: &'a (dyn Fn(usize, usize) + Sync),
}

/// One request, under one prompt.
#[derive(Clone, Copy)]
struct Task {
    retrieval: bool,
    wording: usize,
    request: Request,
}

#[derive(Clone, Copy, Default)]
struct Run {
    waited_blocks: u32,
    answers: u64,
    malformed: u64,
}

impl Planner<'_> {
    /// Adds `llm` and `llm-retrieval` to the report. Each is scored over all wordings together,
    /// so none can be picked in hindsight. After an error the report is as it was.
    pub fn extend(&self, study: &Study, report: &mut Report) -> Result<(), Error> {
        let requests = study.sample(self.sample);
        let mut tasks = Vec::new();
        for retrieval in [false, true] {
            for wording in 0..WORDINGS.len() {
                tasks.extend(requests.iter().map(|&request| Task { retrieval, wording, request }));
            }
        }
        let runs = self.run_all(study, &tasks)?;
        let score = |runs: &[Run]| {
            let waits = requests.iter().cycle().zip(runs);
            let waits: Vec<_> = waits.map(|(request, run)| (*request, run.waited_blocks)).collect();
            SampleScore { requests: requests.len() as u64, ..study.score_sample(&waits) }
        };
        for (name, runs) in ["llm", "llm-retrieval"].into_iter().zip(runs.chunks(runs.len() / 2)) {
            let mut policy = PolicyReport::sampled(&score(runs), report.waits_s.len());
            for (wording, runs) in WORDINGS.iter().zip(runs.chunks(requests.len())) {
                policy.wordings.push(WordingScore {
                    wording: wording.name.into(),
                    answers: runs.iter().map(|run| run.answers).sum(),
                    malformed: runs.iter().map(|run| run.malformed).sum(),
                    score: score(runs),
                });
            }
            report.policies.push((name.into(), policy));
        }
        Ok(())
    }

    /// The first error stops them all.
    fn run_all(&self, study: &Study, tasks: &[Task]) -> Result<Vec<Run>, Error> {
        let runs: Vec<OnceLock<Run>> = tasks.iter().map(|_| OnceLock::new()).collect();
        let (next, done, failure) = (AtomicUsize::new(0), AtomicUsize::new(0), OnceLock::new());
        let work = || {
            while failure.get().is_none() {
                let index = next.fetch_add(1, Relaxed);
                let Some(task) = tasks.get(index) else { return };
                match self.run(study, *task) {
                    Ok(run) => drop(runs[index].set(run)),
                    Err(error) => drop(failure.set(error)),
                }
                (self.progress)(done.fetch_add(1, Relaxed) + 1, tasks.len());
            }
        };
        thread::scope(|scope| (0..self.concurrency.max(1)).for_each(|_| drop(scope.spawn(work))));
        match failure.into_inner() {
            Some(error) => Err(error),
            None => Ok(runs.into_iter().filter_map(OnceLock::into_inner).collect()),
        }
    }

    fn run(&self, study: &Study, task: Task) -> Result<Run, Error> {
        let (deadline, budget) = (study.deadline_blocks(), Budget::new(u64::MAX, None));
        let mut run = Run::default();
        while run.waited_blocks < deadline {
            let situation = study.situation(task.request, run.waited_blocks);
            let messages =
                WORDINGS[task.wording].messages(&situation, study.block_time_s(), task.retrieval);
            let action = match self.chat.ask(&messages, &prompt::schema(), &budget) {
                Ok(answer) => Action::read(&answer),
                Err(Error::Malformed(_)) => None,
                Err(error) => return Err(error),
            };
            run.answers += 1;
            run.malformed += u64::from(action.is_none());
            if action != Some(Action::Wait) {
                break;
            }
            run.waited_blocks += deadline.div_ceil(MAX_DECISIONS);
        }
        Ok(run)
    }
}
