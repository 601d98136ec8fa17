//! Advice from a running `gaswise run`.

use std::{
    io::{BufRead, BufReader, Read},
    time::Duration,
};

use gaswise_chain::ServiceUrl;
use gaswise_schemas::advice::Advice;
use gaswise_timing::Question;
use reqwest::{
    StatusCode,
    blocking::{Client, Response},
};
use serde::Deserialize;

use crate::AdviceError;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
/// A stream is opened again after this long, so that one which died silently is not relied on.
const STREAM_TIMEOUT: Duration = Duration::from_secs(60);
const LARGEST_BODY_BYTES: u64 = 1 << 20;

pub struct Gateway {
    url: ServiceUrl,
    token: Option<String>,
    chain_id: Option<u64>,
    client: Client,
}

#[derive(Deserialize)]
struct Refusal {
    error: String,
}

impl Gateway {
    pub fn new(
        url: &str,
        token: Option<String>,
        chain_id: Option<u64>,
    ) -> Result<Self, AdviceError> {
        let mut url = ServiceUrl::parse(url, "server", &["http", "https"])?;
        token.iter().for_each(|token| url.also_hide(token));
        let builder =
            if url.is_loopback() { Client::builder().no_proxy() } else { Client::builder() };
        // Plain HTTP must work on a machine that has no root certificates.
        let builder =
            if url.expose().scheme() == "http" { builder.tls_certs_only([]) } else { builder };
        let client = builder.build().map_err(|cause| AdviceError::Refused(url.describe(&cause)))?;
        Ok(Self { url, token, chain_id, client })
    }

    pub(crate) fn ask(&self, question: &Question) -> Result<Advice, AdviceError> {
        let body = self.get("v1/advice", question, ANSWER_TIMEOUT)?.take(LARGEST_BODY_BYTES);
        serde_json::from_reader(body).map_err(|cause| {
            let (url, cause) = (&self.url, self.url.describe(&cause));
            AdviceError::Unreachable(format!(
                "the server at {url} did not answer with advice: {cause}"
            ))
        })
    }

    /// Each answer as it changes, until the stream ends for whatever reason.
    pub(crate) fn stream(&self, question: &Question) -> impl Iterator<Item = Advice> + use<> {
        let response = self.get("v1/advice/stream", question, STREAM_TIMEOUT).ok();
        let lines = response
            .into_iter()
            .flat_map(|body| BufReader::new(body.take(LARGEST_BODY_BYTES)).lines());
        lines
            .map_while(Result::ok)
            .filter_map(|line| serde_json::from_str(line.strip_prefix("data:")?).ok())
    }

    fn get(
        &self,
        route: &str,
        question: &Question,
        timeout: Duration,
    ) -> Result<Response, AdviceError> {
        let mut address = self.url.expose().clone();
        address.set_path(&format!("{}/{route}", address.path().trim_end_matches('/')));
        let mut request = self.client.get(address).timeout(timeout).query(&[
            ("deadline", format!("{}ms", question.deadline().as_millis())),
            ("waited", format!("{}ms", question.waited().min(question.deadline()).as_millis())),
            ("patience", question.patience().to_string()),
        ]);
        if let Some(chain_id) = self.chain_id {
            request = request.query(&[("chain_id", chain_id)]);
        }
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        let url = &self.url;
        let response = request.send().map_err(|cause| {
            AdviceError::Unreachable(format!(
                "cannot reach the server at {url}: {}",
                url.describe(&cause)
            ))
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let refusal = serde_json::from_reader::<_, Refusal>(response.take(LARGEST_BODY_BYTES));
        let cause =
            refusal.map_or(String::new(), |refusal| format!(": {}", url.scrub(&refusal.error)));
        let message = format!("the server at {url} answered {status}{cause}");
        Err(match status {
            StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS => {
                AdviceError::NotReady(message)
            }
            _ if status.is_server_error() => AdviceError::Unreachable(message),
            _ => AdviceError::Refused(message),
        })
    }
}
