//! The shared knowledge base, through a gateway's `/v1/patterns`.

use std::time::Duration;

use anyhow::{Context, bail};
use gaswise_kb::Admission;
use gaswise_schemas::pattern::{Pattern, PatternHit};
use reqwest::{
    Method, Url,
    blocking::{Client, RequestBuilder},
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Base;

/// The gateway may first have to fetch its embedding model.
const TIMEOUT: Duration = Duration::from_secs(300);
/// Entries in one request: at 64 kB each, they stay under the gateway's limit.
const BATCH: usize = 25;

pub struct Remote {
    http: Client,
    url: Url,
    token: Option<String>,
}

impl Remote {
    pub fn new(server: &str, token: Option<String>) -> anyhow::Result<Self> {
        let url = Url::parse(server).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.context("--server must look like http://127.0.0.1:8650")?;
        Ok(Self { http: Client::builder().timeout(TIMEOUT).build()?, url, token })
    }

    fn request(&self, method: Method, id: Option<&str>) -> RequestBuilder {
        let mut url = self.url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(["v1", "patterns"]).extend(id);
        }
        let request = self.http.request(method, url);
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }
}

fn send<T: DeserializeOwned>(request: RequestBuilder) -> anyhow::Result<T> {
    let response = request.send().map_err(reqwest::Error::without_url);
    let response = response.context("the server cannot be reached")?;
    let status = response.status();
    if !status.is_success() {
        let body: Value = response.json().unwrap_or_default();
        let cause = gaswise_llm::one_line(body["error"].as_str().unwrap_or_default(), 500);
        bail!("the server answered {status}: {cause}");
    }
    response
        .json()
        .map_err(reqwest::Error::without_url)
        .context("the server is not a gaswise gateway")
}

impl Base for Remote {
    fn list(&self) -> anyhow::Result<Vec<Pattern>> {
        send(self.request(Method::GET, None))
    }

    fn get(&self, id: &str) -> anyhow::Result<Pattern> {
        send(self.request(Method::GET, Some(id)))
    }

    fn search(&self, query: &str, limit: usize) -> anyhow::Result<Vec<PatternHit>> {
        send(
            self.request(Method::GET, None)
                .query(&[("query", query), ("limit", &limit.to_string())]),
        )
    }

    fn add(&self, patterns: Vec<Pattern>) -> anyhow::Result<Vec<Admission>> {
        let mut admissions = Vec::new();
        for batch in patterns.chunks(BATCH) {
            admissions
                .extend(send::<Vec<Admission>>(self.request(Method::POST, None).json(batch))?);
        }
        Ok(admissions)
    }

    fn remove(&self, id: &str) -> anyhow::Result<()> {
        send::<Value>(self.request(Method::DELETE, Some(id))).map(drop)
    }
}
