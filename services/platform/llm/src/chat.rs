//! One model's client: sends a conversation, and retries transient failures.

use std::{
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBuilder};
use gaswise_http::{Client, HttpError, Method, ServiceUrl};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    Budget, Error, Message, Model, Settings, answer::Completion, cache::Entry, cut::was_cut,
    dialect::Dialect, estimate_tokens, json_in, one_line,
};

const MAX_BODY_BYTES: u64 = 8 << 20;
/// A server that asks for a longer pause counts as unavailable.
const MAX_PAUSE: Duration = Duration::from_secs(120);
/// A local server answers one request at a time, so each may wait for up to this many in all.
const MAX_QUEUE: u32 = 8;
/// How OpenAI, DeepSeek, vLLM and llama.cpp say that a prompt is too long.
const TOO_LONG: [&str; 4] = ["context length", "context_length", "context size", "context window"];

/// It blocks, so keep it off an async runtime's threads.
pub struct Chat {
    model: Model,
    settings: Settings,
    http: Client,
    dialect: Mutex<Dialect>,
    in_flight: AtomicU32,
}

enum Failure {
    Transient { cause: String, pause: Option<Duration>, timed_out: bool },
    Invalid(String),
    Final(Error),
}

impl Chat {
    pub fn new(model: Model, settings: Settings) -> Result<Self, Error> {
        let url = ServiceUrl::parse(&model.endpoint, "model", &["http", "https"])
            .map_err(|error| Error::Setting(error.to_string()))?;
        let http = Client::new(url, settings.timeout).with_token(model.key.clone());
        Ok(Self { model, settings, http, dialect: Mutex::default(), in_flight: AtomicU32::new(0) })
    }

    pub fn name(&self) -> &str {
        self.model.name()
    }

    /// The answer as text. It is cached whatever it says, so that an experiment repeats.
    ///
    /// Not every server enforces `schema`: describe it in the messages too.
    pub fn ask(
        &self,
        messages: &[Message],
        schema: &Value,
        budget: &Budget,
    ) -> Result<String, Error> {
        self.cached(messages, schema, budget, |text| Ok(text.to_owned()))
    }

    /// The answer as a `T`. A malformed one is not cached, so the next call asks again.
    pub fn ask_for<T: DeserializeOwned>(
        &self,
        messages: &[Message],
        schema: &Value,
        budget: &Budget,
    ) -> Result<T, Error> {
        self.cached(messages, schema, budget, json_in)
    }

    fn cached<T>(
        &self,
        messages: &[Message],
        schema: &Value,
        budget: &Budget,
        read: impl Fn(&str) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let limit = self.settings.max_output_tokens;
        let entry = self.settings.cache.as_ref().map(|folder| {
            let request = json!([self.model.endpoint, self.name(), messages, schema, limit]);
            Entry::new(folder, &request.to_string())
        });
        if let Some(Ok(answer)) = entry.as_ref().and_then(Entry::read).map(|text| read(&text)) {
            return Ok(answer);
        }
        let completion = self.complete(messages, schema, budget)?;
        let answer = read(&completion.text).map_err(|error| match completion.output_tokens {
            _ if !completion.unfinished => error,
            Some(tokens) if tokens < limit => Error::Malformed(format!(
                "the server's own limit or context cut it off at {tokens} tokens, \
                 short of --llm-max-output"
            )),
            _ => Error::Malformed(format!("it was cut off at {limit} tokens (--llm-max-output)")),
        })?;
        if let Some(entry) = entry {
            let _ = entry.write(&completion.text);
        }
        Ok(answer)
    }

    fn complete(
        &self,
        messages: &[Message],
        schema: &Value,
        budget: &Budget,
    ) -> Result<Completion, Error> {
        let prompt: u64 = messages.iter().map(|message| estimate_tokens(message.text())).sum();
        let limit = self.settings.max_output_tokens;
        let most = prompt.saturating_add(limit);
        let mut pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(500))
            .with_max_times(self.settings.retries)
            .with_jitter()
            .build();
        let mut dialect = *self.dialect.lock().unwrap_or_else(PoisonError::into_inner);
        loop {
            let left = budget.time_left();
            if self.settings.timeout.min(left).is_zero() {
                return Err(Error::OutOfTime);
            }
            budget.reserve(most)?;
            let queue = (self.in_flight.fetch_add(1, SeqCst) + 1).min(MAX_QUEUE);
            let timeout = self.settings.timeout.saturating_mul(queue).min(left);
            let outcome =
                self.send(&dialect.request(self.name(), messages, schema, limit), timeout);
            self.in_flight.fetch_sub(1, SeqCst);
            budget.settle(most, cost(&outcome, prompt));
            match outcome {
                Ok(Completion { prompt_tokens: Some(read), .. }) if was_cut(messages, read) => {
                    return Err(Error::TooLong);
                }
                Ok(completion) => {
                    *self.dialect.lock().unwrap_or_else(PoisonError::into_inner) = dialect;
                    return Ok(completion);
                }
                Err(Failure::Final(error)) => return Err(error),
                Err(Failure::Invalid(complaint)) => {
                    dialect = dialect.after(&complaint).ok_or(Error::Refused(complaint))?;
                }
                Err(Failure::Transient { cause, pause, .. }) => {
                    match pauses.next().map(|backoff| pause.unwrap_or(backoff)) {
                        Some(pause) if pause <= MAX_PAUSE && pause < budget.time_left() => {
                            std::thread::sleep(pause);
                        }
                        _ => return Err(Error::Unavailable(cause)),
                    }
                }
            }
        }
    }

    fn send(&self, request: &Value, timeout: Duration) -> Result<Completion, Failure> {
        let transient = |what: &str, error: HttpError| Failure::Transient {
            cause: match error {
                HttpError::TimedOut => format!("no answer within {timeout:.0?}"),
                _ => format!("{what}: {error}"),
            },
            pause: None,
            timed_out: error.is_timeout(),
        };
        let post = self.http.request(Method::POST, self.http.url().expose().clone());
        let response = post.timeout(timeout).json(request).send();
        let response =
            response.map_err(|error| transient("its server cannot be reached", error))?;
        let (status, pause) = (response.status(), response.retry_after());
        let body = response.bytes(MAX_BODY_BYTES).map_err(|error| match error {
            HttpError::TooLarge { .. } => Failure::Final(Error::Malformed(error.to_string())),
            _ => transient("its answer broke off", error),
        })?;
        let body = String::from_utf8_lossy(&body);
        if status.is_success() {
            return Completion::parse(&body).map_err(Failure::Final);
        }
        let error: Value = serde_json::from_str(&body).unwrap_or_default();
        let places = [&error["error"]["message"], &error["error"], &error["message"]];
        let words = places.into_iter().find_map(Value::as_str).unwrap_or(&body);
        let cause = one_line(&format!("HTTP {status} {}", self.http.url().scrub(words)), 300);
        Err(match status.as_u16() {
            413 => Failure::Final(Error::TooLong),
            400 | 422 | 500 if TOO_LONG.iter().any(|phrase| body.contains(phrase)) => {
                Failure::Final(Error::TooLong)
            }
            400 | 422 => Failure::Invalid(cause),
            408 | 429 | 500.. => Failure::Transient { cause, pause, timed_out: false },
            _ => Failure::Final(Error::Refused(cause)),
        })
    }
}

/// The tokens that a try used: as reported, or else as estimated.
fn cost(outcome: &Result<Completion, Failure>, prompt: u64) -> u64 {
    match outcome {
        Ok(done) => (done.prompt_tokens.unwrap_or(prompt))
            .saturating_add(done.output_tokens.unwrap_or_else(|| estimate_tokens(&done.text))),
        Err(Failure::Transient { timed_out: true, .. } | Failure::Final(Error::Malformed(_))) => {
            prompt
        }
        Err(_) => 0,
    }
}
