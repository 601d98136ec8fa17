//! A typed client for the gateway's API. Its calls block.
//!
//! It knows the routes and their errors, and nothing of how the gateway answers them.

use std::{
    io::{BufRead, BufReader, Read},
    time::Duration,
};

use alloy_primitives::{Address, B256};
use gaswise_http::{BadUrl, Client, Method, Request, Response, ServiceUrl, StatusCode};
use gaswise_schemas::{
    advice::Advice,
    api::{ContractStatus, Problem},
    pattern::{Admission, Pattern, PatternHit},
    transaction::{TransactionPage, TransactionQuery, TransactionStatus},
};
use serde::{
    Serialize,
    de::{DeserializeOwned, IgnoredAny},
};

/// For the knowledge base, the gateway may first have to fetch its embedding model.
const TIMEOUT: Duration = Duration::from_secs(300);
const ADVICE_TIMEOUT: Duration = Duration::from_secs(10);
/// A stream ends after this long, so that one which died silently is not relied on.
const STREAM_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_ANSWER_BYTES: u64 = 256 << 20;
const MAX_STREAM_BYTES: u64 = 1 << 20;
const MAX_PROBLEM_BYTES: u64 = 1 << 20;
/// Patterns in one request: at 64 kB each, they stay under the gateway's limit.
const PATTERN_BATCH: usize = 25;

#[derive(Debug, thiserror::Error)]
pub enum GatewayError {
    #[error(transparent)]
    BadUrl(#[from] BadUrl),
    #[error("cannot reach the server at {server}: {cause}")]
    Unreachable { server: String, cause: String },
    #[error("the server at {server} is not a gaswise gateway: {cause}")]
    Unreadable { server: String, cause: String },
    /// It is starting, busy, or has nothing to say yet.
    #[error("the server at {server} answered {answer}")]
    NotReady { server: String, answer: String },
    /// It, or a proxy before it, broke.
    #[error("the server at {server} answered {answer}")]
    Failed { server: String, answer: String },
    /// Asking again would not help.
    #[error("the server at {server} answered {answer}")]
    Refused { server: String, answer: String },
}

pub struct GatewayClient(Client);

impl GatewayClient {
    pub fn new(url: &str, token: Option<String>) -> Result<Self, GatewayError> {
        let url = ServiceUrl::parse(url, "server", &["http", "https"])?;
        Ok(Self(Client::new(url, TIMEOUT).with_token(token)))
    }

    pub fn advice(&self, query: &impl Serialize) -> Result<Advice, GatewayError> {
        self.read(self.request(Method::GET, &["advice"]).query(query).timeout(ADVICE_TIMEOUT))
    }

    /// Each answer as it changes, until the stream ends for whatever reason.
    pub fn advice_stream<Q: Serialize>(&self, query: &Q) -> impl Iterator<Item = Advice> + use<Q> {
        let request = self.request(Method::GET, &["advice", "stream"]);
        let body = self.send(request.query(query).timeout(STREAM_TIMEOUT)).ok();
        body.into_iter()
            .flat_map(|body| BufReader::new(body.take(MAX_STREAM_BYTES)).lines())
            .map_while(Result::ok)
            .filter_map(|line| serde_json::from_str(line.strip_prefix("data:")?).ok())
    }

    pub fn contract(&self, chain_id: u64, at: Address) -> Result<ContractStatus, GatewayError> {
        let (chain_id, address) = (chain_id.to_string(), format!("{at:#x}"));
        self.read(self.request(Method::GET, &["contracts", &chain_id, &address]))
    }

    pub fn patterns(&self) -> Result<Vec<Pattern>, GatewayError> {
        self.read(self.request(Method::GET, &["patterns"]))
    }

    pub fn pattern(&self, id: &str) -> Result<Pattern, GatewayError> {
        self.read(self.request(Method::GET, &["patterns", id]))
    }

    pub fn search_patterns(
        &self,
        query: &str,
        limit: usize,
    ) -> Result<Vec<PatternHit>, GatewayError> {
        let request = self.request(Method::GET, &["patterns"]);
        self.read(request.query(&[("query", query), ("limit", &limit.to_string())]))
    }

    pub fn add_patterns(&self, patterns: &[Pattern]) -> Result<Vec<Admission>, GatewayError> {
        let mut admissions = Vec::new();
        for batch in patterns.chunks(PATTERN_BATCH) {
            let request = self.request(Method::POST, &["patterns"]).json(batch);
            admissions.extend(self.read::<Vec<Admission>>(request)?);
        }
        Ok(admissions)
    }

    pub fn remove_pattern(&self, id: &str) -> Result<(), GatewayError> {
        self.read::<IgnoredAny>(self.request(Method::DELETE, &["patterns", id])).map(drop)
    }

    pub fn transactions(&self, query: &TransactionQuery) -> Result<TransactionPage, GatewayError> {
        self.read(self.request(Method::GET, &["transactions"]).query(query))
    }

    pub fn transaction(&self, hash: B256) -> Result<TransactionStatus, GatewayError> {
        self.read(self.request(Method::GET, &["transactions", &hash.to_string()]))
    }

    fn request(&self, method: Method, route: &[&str]) -> Request<'_> {
        self.0.request(method, self.0.url().join(["v1"].iter().chain(route)))
    }

    fn read<T: DeserializeOwned>(&self, request: Request) -> Result<T, GatewayError> {
        let body = self.send(request)?.bytes(MAX_ANSWER_BYTES);
        let body = body.map_err(|cause| self.unreachable(cause))?;
        serde_json::from_slice(&body).map_err(|cause| GatewayError::Unreadable {
            server: self.0.url().to_string(),
            cause: self.0.url().describe(&cause),
        })
    }

    fn send(&self, request: Request) -> Result<Response, GatewayError> {
        let response = request.send().map_err(|cause| self.unreachable(cause))?;
        let (status, url) = (response.status(), self.0.url());
        if status.is_success() {
            return Ok(response);
        }
        let body = response.bytes(MAX_PROBLEM_BYTES).unwrap_or_default();
        let answer = match serde_json::from_slice::<Problem>(&body) {
            Ok(problem) => format!("{status}: {}", url.scrub(&problem.error)),
            Err(_) => status.to_string(),
        };
        let server = url.to_string();
        Err(match status {
            StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS => {
                GatewayError::NotReady { server, answer }
            }
            _ if status.is_server_error() => GatewayError::Failed { server, answer },
            _ => GatewayError::Refused { server, answer },
        })
    }

    fn unreachable(&self, cause: impl ToString) -> GatewayError {
        GatewayError::Unreachable { server: self.0.url().to_string(), cause: cause.to_string() }
    }
}
