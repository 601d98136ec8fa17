//! Starts the tools and processes that tests and benchmarks need, on loopback only.
//!
//! It panics on any failure, and knows nothing of gaswise's own crates.

mod anvil;
pub mod fees;
mod forge;
mod http;
mod kafka;
mod process;
pub mod rewrites;
pub mod solidity;
mod sourcify;
mod unreliable_node;

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
    time::{Duration, Instant},
};

pub use anvil::{ANVIL_CHAIN, Anvil};
pub use forge::Forge;
pub use http::{Server, client, free_port, get};
pub use kafka::{Broker, kafka_hosts, unique_name};
pub use process::{Process, anonymous_rss_mb};
pub use sourcify::Sourcify;
pub use unreliable_node::{Fault, UnreliableNode};

/// The root of the checkout.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the crate is two folders deep")
}

/// A path in `../shared`. Without that folder it says that the test is skipped, or fails in CI.
pub fn shared(path: &str) -> Option<PathBuf> {
    let folder = root().parent()?.join("shared");
    if folder.is_dir() {
        return Some(folder.join(path));
    }
    assert!(std::env::var("CI").as_deref() != Ok("true"), "CI needs ../shared/{path}");
    // Written past the harness's capture, which hides what passing tests print.
    let note = format!("skipped: ../shared/{path} is absent\n");
    std::io::Write::write_all(&mut std::io::stderr(), note.as_bytes()).expect("stderr is open");
    None
}

/// Installs a tool with `infra/tools/NAME` unless it is there, and gives the path that it prints.
pub fn tool(name: &str) -> PathBuf {
    let output =
        Command::new(root().join("infra/tools").join(name)).output().expect("the script runs");
    assert!(
        output.status.success(),
        "infra/tools/{name}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).trim().into()
}

/// A command for the binary at `path` that reaches no outside service but the npm registry.
pub fn gaswise(path: &str) -> Command {
    let mut command = Command::new(path);
    for (name, _) in std::env::vars_os() {
        if ["GASWISE_", "FOUNDRY_", "DAPP_"].iter().any(|p| name.to_string_lossy().starts_with(p)) {
            command.env_remove(name);
        }
    }
    static Z3: LazyLock<PathBuf> = LazyLock::new(|| tool("z3"));
    command.env("GASWISE_CONFIG", "off").env("GASWISE_Z3", &*Z3).env("GASWISE_Z3_URL", "off");
    command.env("GASWISE_SOLC_SOURCE", "npm").env("GASWISE_SOURCIFY_URL", "off");
    command
}

/// Polls until `probe` gives a value. The limit is generous: it ends hangs, and times nothing.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let give_up = Instant::now() + Duration::from_secs(240);
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(Instant::now() < give_up, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}
