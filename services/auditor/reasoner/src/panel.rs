//! Asks models, stops asking one that has failed, and notes what went wrong.

use std::sync::{Mutex, MutexGuard, PoisonError};

use gaswise_llm::{Budget, Chat, Error, Message, one_line};
use gaswise_schemas::report::ModelRun;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// After this many malformed answers in a row, a model is not asked again.
const MAX_MALFORMED: usize = 3;
const MAX_FAILURES: usize = 20;

pub(crate) struct Member {
    chat: Chat,
    record: Mutex<Record>,
}

#[derive(Default)]
struct Record {
    malformed: usize,
    malformed_in_a_row: usize,
    failures: Vec<String>,
    dismissed: Option<Error>,
}

impl Member {
    pub fn new(chat: Chat) -> Self {
        Self { chat, record: Mutex::default() }
    }

    pub fn name(&self) -> &str {
        self.chat.name()
    }

    pub fn is_dismissed(&self) -> bool {
        self.record().dismissed.is_some()
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes every error but `TooLong`, which the caller may mend.
    pub fn ask<T: DeserializeOwned>(
        &self,
        messages: &[Message],
        schema: &Value,
        budget: &Budget,
    ) -> Result<T, Error> {
        if let Some(error) = self.record().dismissed.clone() {
            return Err(error);
        }
        let answer = self.chat.ask_for(messages, schema, budget);
        let mut record = self.record();
        match &answer {
            Ok(_) => record.malformed_in_a_row = 0,
            Err(Error::TooLong) => {}
            Err(error) => {
                let malformed = matches!(error, Error::Malformed(_));
                record.malformed += usize::from(malformed);
                record.malformed_in_a_row += usize::from(malformed);
                record.failures.push(format!("{}: {error}", self.name()));
                if !malformed || record.malformed_in_a_row == MAX_MALFORMED {
                    record.dismissed = Some(error.clone());
                }
            }
        }
        answer
    }

    pub fn report(&self, run: &mut ModelRun) {
        let record = self.record();
        run.complete &= record.dismissed.is_none();
        run.malformed += record.malformed;
        record.failures.iter().for_each(|failure| note(run, failure));
    }
}

/// Adds a failure to the report, once.
pub(crate) fn note(run: &mut ModelRun, failure: &str) {
    let failure = one_line(failure, 400);
    if run.failures.len() < MAX_FAILURES && !run.failures.contains(&failure) {
        run.failures.push(failure);
    }
}
