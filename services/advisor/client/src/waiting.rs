//! Blocks until it is time to submit. The clock runs apart from the thread that asks, so a source
//! that hangs cannot make a request late.

use std::{
    sync::mpsc::{self, Sender},
    thread,
    time::{Duration, Instant},
};

use gaswise_schemas::advice::{Action, Advice, AdviceEvent};
use gaswise_timing::{Question, after_silence, answer};

use crate::{AdviceError, Source, now_ms};

const TICK: Duration = Duration::from_millis(100);
const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// A source that was never reached is given up after this long, so that a typo shows soon.
const FIRST_CONTACT: Duration = Duration::from_secs(10);

enum News {
    /// From a node: the answer is worked out here, as time passes.
    Event(Box<AdviceEvent>),
    /// From a gateway, with when it was asked for: its `wait_at_most_s` counts from then.
    Answer(Advice, Instant),
}

/// Gives the first advice that says submit. It fails only if no advice ever came.
pub fn wait(source: Source, question: Question) -> Result<Advice, AdviceError> {
    let started = Instant::now();
    let (sender, inbox) = mpsc::channel();
    thread::spawn(move || listen(source, question, started, &sender));

    let mut latest = None;
    let (mut is_down, mut announced) = (false, false);
    loop {
        let heard = inbox.recv_timeout(TICK);
        let now = question.after(started.elapsed());
        match heard {
            Ok(Ok(news)) => (latest, is_down) = (Some(news), false),
            Ok(Err(error)) if latest.is_none() && is_final(&error, &now, started) => {
                return Err(error);
            }
            Ok(Err(error)) if !std::mem::replace(&mut is_down, true) => {
                tracing::warn!("{error}; trying again")
            }
            Err(mpsc::RecvTimeoutError::Disconnected) if latest.is_none() => {
                return Err(AdviceError::Unreachable("asking for advice failed".into()));
            }
            Err(mpsc::RecvTimeoutError::Disconnected) => thread::sleep(TICK),
            _ => {}
        }
        let advice = match &latest {
            Some(News::Event(event)) => answer(event, &now, now_ms()),
            Some(News::Answer(advice, heard_at)) => {
                let silence = heard_at.elapsed();
                let overdue =
                    advice.action == Action::Wait && silence.as_secs_f64() > advice.wait_at_most_s;
                if overdue { after_silence(advice, silence) } else { advice.clone() }
            }
            None => continue,
        };
        if advice.action == Action::Submit {
            return Ok(advice);
        }
        if !std::mem::replace(&mut announced, true) {
            tracing::info!(
                "waiting for a better block, for {:.0} s at most",
                advice.wait_at_most_s.floor()
            );
        }
    }
}

fn is_final(error: &AdviceError, now: &Question, started: Instant) -> bool {
    match error {
        AdviceError::NotReady(_) => now.remaining().is_zero(),
        AdviceError::Unreachable(_) => {
            now.remaining().is_zero() || started.elapsed() > FIRST_CONTACT
        }
        AdviceError::BadUrl(_) | AdviceError::Refused(_) => true,
    }
}

/// Sends all that the source says, until nobody listens.
fn listen(
    mut source: Source,
    question: Question,
    started: Instant,
    sender: &Sender<Result<News, AdviceError>>,
) -> Option<()> {
    let now = || question.after(started.elapsed());
    loop {
        match &mut source {
            Source::Node(node) => {
                sender.send(node.event(&question).map(|event| News::Event(event.into()))).ok()?;
                node.wait_for_head();
            }
            Source::Gateway(gateway) => {
                let (asked, first) = (Instant::now(), gateway.ask(&now()));
                let is_up = first.is_ok();
                sender.send(first.map(|advice| News::Answer(advice, asked))).ok()?;
                // The server's clock for a stream starts late, by up to the time until its first answer.
                let (opened, mut lag) = (Instant::now(), None);
                for advice in is_up.then(|| gateway.stream(&now())).into_iter().flatten() {
                    let asked = Instant::now() - *lag.get_or_insert(opened.elapsed());
                    sender.send(Ok(News::Answer(advice, asked))).ok()?;
                }
                thread::sleep(RETRY_PAUSE);
            }
        }
    }
}
