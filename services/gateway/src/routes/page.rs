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
    "css/timing.css",
    "icon.svg",
    "index.html",
    "js/advice.js",
    "js/api.js",
    "js/audit.js",
    "js/chart.js",
    "js/deployments.js",
    "js/dom.js",
    "js/format.js",
    "js/main.js",
    "js/patterns.js",
    "js/poll.js",
    "js/report.js",
    "js/scoreboard.js",
    "js/timing.js",
    "vendor/uPlot.iife.min.js",
    "vendor/uPlot.min.css",
];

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
        let path = format!("/{}", name.trim_end_matches("index.html"));
        router.route(&path, get(move || std::future::ready((headers.clone(), text))))
    })
}
