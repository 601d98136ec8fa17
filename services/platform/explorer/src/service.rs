//! HTTP calls to one explorer, within its rate.

use std::{
    sync::{LazyLock, Mutex, PoisonError},
    time::{Duration, Instant},
};

use gaswise_http::{BadUrl, Client, Rate, ServiceUrl, StatusCode, Url};
use gaswise_process::{metrics::counter, now_ms};
use prometheus::IntCounterVec;
use serde_json::Value;

use crate::{Api, ExplorerSettings, Lookup, Unavailable};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: u64 = 64 << 20;
const DEFAULT_REST: Duration = Duration::from_secs(1);
/// A pause up to this long is waited out within the call.
const SHORT_REST: Duration = Duration::from_secs(2);
/// Daily limits are counted by the UTC day.
const DAY: Duration = Duration::from_secs(86_400);
/// Just under Etherscan's three, since calls that leave evenly do not arrive evenly.
const ETHERSCAN_RATE: f64 = 2.8;
/// Sourcify and Blockscout state no figure that holds for all their instances.
const POLITE_RATE: f64 = 4.0;

static CALLS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counter(
        "gaswise_explorer_lookups_total",
        "Requests for a contract's source.",
        &["explorer", "outcome"],
    )
});

pub struct Service {
    pub api: Api,
    pub url: ServiceUrl,
    pub key: Option<String>,
    rate: Rate,
    /// After a limit was reached, nothing is sent until then, for this reason.
    pause: Mutex<(Instant, &'static str)>,
    client: Client,
}

impl Api {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sourcify => "Sourcify",
            Self::Etherscan => "Etherscan",
            Self::Blockscout => "Blockscout",
        }
    }
}

impl Service {
    pub fn new(settings: &ExplorerSettings) -> Result<Self, BadUrl> {
        let ExplorerSettings { api, key, .. } = settings.clone();
        let mut url = ServiceUrl::parse(&settings.url, api.name(), &["http", "https"])?;
        key.iter().for_each(|key| url.also_hide(key));
        let usual = match api {
            Api::Etherscan => Some(ETHERSCAN_RATE),
            _ => Some(POLITE_RATE).filter(|_| !url.is_loopback()),
        };
        for outcome in ["found", "unverified", "unusable", "error"] {
            CALLS.with_label_values(&[&api.name().to_lowercase(), outcome]);
        }
        let rate = Rate::per_second(settings.calls_per_second.or(usual));
        Ok(Self {
            api,
            client: Client::new(url.clone(), TIMEOUT).following_redirects(),
            url,
            key,
            rate,
            pause: Mutex::new((Instant::now(), "")),
        })
    }

    /// The status and JSON body (null if it is not JSON) of an answer that is neither a server
    /// error nor a request to slow down.
    pub fn get(&self, url: Url) -> Result<(StatusCode, Value), Unavailable> {
        std::thread::sleep(self.check_pause()?);
        while let Err(wait) = self.rate.take() {
            std::thread::sleep(wait);
        }
        let response =
            self.client.get(url).send().map_err(|error| self.failed(&error.to_string()))?;
        let status = response.status();
        if status.is_server_error() {
            return Err(self.failed(&format!("HTTP {status}")));
        }
        let number = |name: &str| response.header(name)?.trim().parse().ok();
        let pause =
            response.retry_after().or(number("x-ratelimit-reset").map(Duration::from_millis));
        let no_credits = number("x-credits-remaining") == Some(0);
        let body =
            response.bytes(MAX_ANSWER_BYTES).map_err(|error| self.failed(&error.to_string()))?;
        match status {
            StatusCode::PAYMENT_REQUIRED => Err(self.pause_until_midnight()),
            StatusCode::TOO_MANY_REQUESTS => {
                Err(match no_credits || says_daily_limit(&String::from_utf8_lossy(&body)) {
                    true => self.pause_until_midnight(),
                    false => self.pause(pause),
                })
            }
            _ => Ok((status, serde_json::from_slice(&body).unwrap_or_default())),
        }
    }

    /// Starts a pause if a refusal says that a limit was reached.
    pub fn limit_in(&self, said: &str) -> Option<Unavailable> {
        if says_daily_limit(said) {
            return Some(self.pause_until_midnight());
        }
        said.to_lowercase().contains("rate limit").then(|| self.pause(None))
    }

    /// What is left of a short pause. A long one is an error.
    pub fn check_pause(&self) -> Result<Duration, Unavailable> {
        let (until, why) = *self.pause.lock().unwrap_or_else(PoisonError::into_inner);
        let left = until.saturating_duration_since(Instant::now());
        if left > SHORT_REST { Err(self.limited(why)) } else { Ok(left) }
    }

    fn pause(&self, time: Option<Duration>) -> Unavailable {
        let time = time.unwrap_or(DEFAULT_REST).min(DAY);
        self.pause_for(time, "it asked for a pause (too many requests)")
    }

    fn pause_until_midnight(&self) -> Unavailable {
        let time = DAY - Duration::from_millis(now_ms() % DAY.as_millis() as u64);
        self.pause_for(time, "its daily limit is reached, so it is not asked until midnight UTC")
    }

    fn pause_for(&self, time: Duration, why: &'static str) -> Unavailable {
        let mut pause = self.pause.lock().unwrap_or_else(PoisonError::into_inner);
        *pause = (*pause).max((Instant::now() + time, why));
        self.limited(why)
    }

    fn limited(&self, why: &str) -> Unavailable {
        Unavailable { is_limited: true, ..self.failed(why) }
    }

    pub fn failed(&self, cause: &str) -> Unavailable {
        let (name, url) = (self.api.name(), &self.url);
        let cause = format!("{name} at {url} failed: {}", url.scrub(cause));
        Unavailable { cause, is_limited: false }
    }

    pub fn unusable(&self, cause: &str) -> Lookup {
        Lookup::Unusable(format!(
            "{}'s source cannot be audited: {}",
            self.api.name(),
            self.url.scrub(cause)
        ))
    }

    pub fn count(&self, answer: &Result<Lookup, Unavailable>) {
        let outcome = match answer {
            Ok(Lookup::Found(_)) => "found",
            Ok(Lookup::Unverified | Lookup::Proxy(_)) => "unverified",
            Ok(Lookup::Unusable(_)) => "unusable",
            Err(_) => "error",
        };
        CALLS.with_label_values(&[&self.api.name().to_lowercase(), outcome]).inc();
    }
}

fn says_daily_limit(said: &str) -> bool {
    let said = said.to_lowercase();
    let has = |words: &[&str]| words.iter().any(|word| said.contains(word));
    has(&["daily", "per day", "credits"]) && has(&["limit", "exceed", "out of", "quota", "exhaust"])
}
