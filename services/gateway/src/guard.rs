//! Who may call, from where, and how often.

use std::{
    net::{IpAddr, SocketAddr},
    num::NonZeroU32,
};

use axum::{
    extract::{ConnectInfo, Query, Request, State},
    http::{HeaderMap, HeaderName, Method, StatusCode, header, uri::Authority},
    middleware::Next,
    response::Response,
};
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use sha2::{Digest, Sha256};

use crate::{
    Gateway,
    error::ApiError,
    routes::{page, transactions::RpcQuery},
};

/// For each client address, unless it is this machine's own.
const DEFAULT_REQUESTS_PER_SECOND: NonZeroU32 = NonZeroU32::new(100).unwrap();
const WRITES_PER_MINUTE: NonZeroU32 = NonZeroU32::new(120).unwrap();
/// Past this many clients, those whose allowance is full again are forgotten.
const REMEMBERED_CLIENTS: usize = 10_000;
const RPC: &str = "/rpc";
/// The origins of browser wallets. No web page can send one of these.
const EXTENSIONS: [&str; 3] =
    ["chrome-extension://", "moz-extension://", "safari-web-extension://"];

#[derive(Clone, Default)]
pub struct Access {
    /// Asked of every request for data, as `Authorization: Bearer`.
    pub token: Option<String>,
    /// Names by which the server may be called, besides `localhost` and any IP address.
    pub allowed_hosts: Vec<String>,
    /// For each client address. Absent: 100, and no limit for loopback.
    pub requests_per_second: Option<NonZeroU32>,
}

pub struct Guard {
    token_hash: Option<[u8; 32]>,
    /// Absent where any name will do: on a public address, with a token and no list.
    allowed_hosts: Option<Vec<String>>,
    limits_loopback: bool,
    requests: DefaultKeyedRateLimiter<IpAddr>,
    writes: DefaultKeyedRateLimiter<IpAddr>,
}

impl Guard {
    pub fn new(address: SocketAddr, access: Access) -> Result<Self, String> {
        let token = access.token.filter(|token| !token.trim().is_empty());
        let public = !address.ip().is_loopback();
        if public && token.is_none() {
            return Err(format!(
                "--listen {address} reaches beyond this machine, so it needs --token (or GASWISE_TOKEN)"
            ));
        }
        Ok(Self {
            token_hash: token.map(|token| Sha256::digest(token.trim()).into()),
            allowed_hosts: Some(access.allowed_hosts).filter(|hosts| !(public && hosts.is_empty())),
            limits_loopback: access.requests_per_second.is_some(),
            requests: RateLimiter::keyed(Quota::per_second(
                access.requests_per_second.unwrap_or(DEFAULT_REQUESTS_PER_SECOND),
            )),
            writes: RateLimiter::keyed(Quota::per_minute(WRITES_PER_MINUTE)),
        })
    }

    pub fn is_authorised(&self, headers: &HeaderMap) -> bool {
        let given = text(headers, header::AUTHORIZATION).and_then(|value| value.split_once(' '));
        let given = given
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| token.trim());
        self.accepts(given)
    }

    /// Hashes are compared, so the time taken tells nothing of the token.
    fn accepts(&self, given: Option<&str>) -> bool {
        self.token_hash
            .is_none_or(|hash| given.is_some_and(|token| Sha256::digest(token)[..] == hash))
    }

    /// A web page can make a browser call loopback, under its own name or from its own origin.
    fn check_names(&self, headers: &HeaderMap, path: &str) -> Result<(), ApiError> {
        let forbidden = |cause: &str| Err(ApiError(StatusCode::FORBIDDEN, cause.into()));
        let host = text(headers, header::HOST).and_then(|host| host.parse::<Authority>().ok());
        let listed = |name: &str| {
            self.allowed_hosts.iter().flatten().any(|allowed| allowed.eq_ignore_ascii_case(name))
        };
        let own = |name: &str| {
            name.eq_ignore_ascii_case("localhost")
                || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        };
        if self.allowed_hosts.is_some()
            && !host.as_ref().is_some_and(|host| own(host.host()) || listed(host.host()))
        {
            return forbidden(
                "this Host is not one of the server's names; add it with --allowed-hosts",
            );
        }
        let origin = text(headers, header::ORIGIN)
            .and_then(|origin| origin.split_once("://")?.1.parse::<Authority>().ok());
        let same =
            origin.is_some_and(|origin| Some(&origin) == host.as_ref() || listed(origin.host()));
        let is_wallet = path == RPC
            && text(headers, header::ORIGIN)
                .is_some_and(|origin| EXTENSIONS.iter().any(|scheme| origin.starts_with(scheme)));
        if headers.contains_key(header::ORIGIN) && !same && !is_wallet {
            return forbidden("requests from another Origin are refused");
        }
        Ok(())
    }

    fn check_rate(&self, client: IpAddr, method: &Method, path: &str) -> Result<(), ApiError> {
        let within = |limiter: &DefaultKeyedRateLimiter<IpAddr>| {
            if limiter.len() > REMEMBERED_CLIENTS {
                limiter.retain_recent();
            }
            limiter.check_key(&client).is_ok()
        };
        if (self.limits_loopback || !client.is_loopback()) && !within(&self.requests) {
            return Err(ApiError::too_many(
                "too many requests from this address; see --rate-limit",
            ));
        }
        // JSON-RPC posts its reads too, and the relay limits what it holds by itself.
        let is_relayed = path == RPC || path.starts_with("/v1/transactions");
        if !method.is_safe() && !is_relayed && !within(&self.writes) {
            return Err(ApiError::too_many(format!(
                "one address may make {WRITES_PER_MINUTE} changes a minute"
            )));
        }
        Ok(())
    }
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// Guards every route.
pub async fn admit(
    State(gateway): State<Gateway>,
    ConnectInfo(client): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let (guard, path) = (&gateway.0.guard, request.uri().path());
    guard.check_names(request.headers(), path)?;
    // A probe that is refused gets the process restarted, and one refused script breaks the page.
    if !matches!(path, "/healthz" | "/readyz") && !page::has_file(path) {
        guard.check_rate(client.ip().to_canonical(), request.method(), path)?;
    }
    if (path.starts_with("/v1") || path == "/metrics") && !guard.is_authorised(request.headers()) {
        return Err(ApiError(
            StatusCode::UNAUTHORIZED,
            "this server needs its token, as Authorization: Bearer".into(),
        ));
    }
    if path == RPC && !guard.is_authorised(request.headers()) {
        let Query(query) = Query::<RpcQuery>::try_from_uri(request.uri())?;
        if !guard.accepts(query.token.as_deref()) {
            let cause = "this server needs its token, as ?token= or as Authorization: Bearer";
            return Err(ApiError(StatusCode::UNAUTHORIZED, cause.into()));
        }
    }
    let mut response = next.run(request).await;
    let headers = response.headers_mut();
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, header::HeaderValue::from_static("nosniff"));
    headers.entry(header::CACHE_CONTROL).or_insert(header::HeaderValue::from_static("no-store"));
    Ok(response)
}
