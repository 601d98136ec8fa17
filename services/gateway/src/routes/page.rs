//! The web page, which is part of the binary and needs no token.

use axum::{Router, http::header, routing::get};

use crate::Gateway;

/// The page shows strangers' source code. Should any of it ever reach the DOM as markup, it can
/// run nothing and send nothing.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

macro_rules! files {
    ($($name:literal),* $(,)?) => { [$(($name, include_str!(concat!("../../page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = &files![
    "css/audits.css",
    "css/base.css",
    "css/parts.css",
    "css/relay.css",
    "css/timing.css",
    "icon.svg",
    "index.html",
    "js/advice.js",
    "js/api.js",
    "js/audit.js",
    "js/chart.js",
    "js/clock.js",
    "js/deployments.js",
    "js/dom.js",
    "js/fix.js",
    "js/format.js",
    "js/ledger.js",
    "js/main.js",
    "js/outcome.js",
    "js/paging.js",
    "js/patch.js",
    "js/patterns.js",
    "js/poll.js",
    "js/profile.js",
    "js/project.js",
    "js/relay.js",
    "js/report.js",
    "js/scoreboard.js",
    "js/source.js",
    "js/storage.js",
    "js/takeaway.js",
    "js/timing.js",
    "js/url.js",
    "vendor/uPlot.iife.min.js",
    "vendor/uPlot.min.css",
];

/// The index is the root.
fn route_of(name: &str) -> &str {
    name.trim_end_matches("index.html")
}

pub fn has_file(path: &str) -> bool {
    FILES.iter().any(|(name, _)| path.strip_prefix('/') == Some(route_of(name)))
}

pub fn router() -> Router<Gateway> {
    FILES.iter().fold(Router::new(), |router, &(name, text)| {
        let kind = match name.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/javascript; charset=utf-8",
        };
        let headers = [
            (header::CONTENT_TYPE, kind),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::REFERRER_POLICY, "no-referrer"),
        ];
        let path = format!("/{}", route_of(name));
        router.route(&path, get(move || std::future::ready((headers.clone(), text))))
    })
}
