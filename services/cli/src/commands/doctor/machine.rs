//! The config file, the data folder and the port.

use std::{
    io,
    net::TcpListener,
    path::{Path, PathBuf},
};

use gaswise_gateway::Gateway;

use super::{Check, Outcome};
use crate::pipeline::PipelineOptions;

pub fn check(options: &PipelineOptions, config: Option<PathBuf>) -> Vec<Check> {
    let mut checks = vec![
        Check::ok("config file", config.map_or("none".into(), |path| path.display().to_string())),
        Check::of(
            "data folder",
            writable(&options.bus.data_dir),
            Outcome::Failed,
            "Give --data-dir a folder that this user may write to.",
        ),
    ];
    if let Some(address) = options.address() {
        let (health, shutdown) = Default::default();
        checks.push(match Gateway::new(address, options.http.access(), true, health, shutdown) {
            Err(cause) => Check::new(
                Outcome::Failed,
                "port",
                cause,
                "Set GASWISE_TOKEN to a long random text, or listen on 127.0.0.1.",
            ),
            Ok(_) => Check::of(
                "port",
                TcpListener::bind(address)
                    .map(|_| format!("{address} is free"))
                    .map_err(|cause| format!("{address}: {cause}")),
                Outcome::Warning,
                "Unless gaswise is running there already, choose another with --listen.",
            ),
        });
    }
    checks
}

/// Leaves nothing behind: a folder that is still to be made is judged by its parent.
fn writable(folder: &Path) -> Result<String, String> {
    let attempt = || -> io::Result<String> {
        let folder = std::path::absolute(folder)?;
        tempfile::tempfile_in(folder.ancestors().find(|path| path.exists()).unwrap_or(&folder))?;
        Ok(format!("{} can be written", folder.display()))
    };
    attempt().map_err(|cause| format!("{}: {cause}", folder.display()))
}
