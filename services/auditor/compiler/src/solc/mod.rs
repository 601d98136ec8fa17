//! Runs solc on standard JSON: a native build where one can be had, else npm's under Node.

mod cache;
mod install;
mod native;
mod node;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    str::FromStr,
    sync::{
        Arc, Mutex, OnceLock, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
    time::Instant,
};

use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::cache::Cache;
use self::install::Installed;
use crate::{Diagnostic, Error};

/// JSON nested deeper than this is refused, which bounds the stack that an AST's readers need.
const MAX_DEPTH: usize = 3_000;

/// The most memory that one compiler may take.
const MAX_MEMORY_BYTES: u64 = 1_536 << 20;

const MAX_CACHE_BYTES: u64 = 512 << 20;

/// Where compilers may come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum SolcSource {
    /// An installed build, else the official download, else npm.
    #[default]
    Auto,
    /// Only what is on this machine already.
    Installed,
    /// An installed build, else the official download.
    Download,
    Npm,
}

impl FromStr for SolcSource {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name.to_ascii_lowercase().as_str() {
            "auto" | "" => Ok(Self::Auto),
            "installed" => Ok(Self::Installed),
            "download" => Ok(Self::Download),
            "npm" => Ok(Self::Npm),
            _ => Err("expected auto, installed, download or npm".into()),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SolcConfig {
    pub source: SolcSource,
    /// Holds the compilers that gaswise installs.
    pub solc_dir: PathBuf,
    /// Holds solc's outputs, and what audits found out about them.
    pub cache_dir: PathBuf,
    /// The base of the official builds, or a mirror of it.
    pub download_url: String,
}

impl Default for SolcConfig {
    fn default() -> Self {
        let home = dirs::cache_dir().unwrap_or_else(|| ".cache".into()).join("gaswise");
        Self {
            source: SolcSource::Auto,
            solc_dir: home.join("solc"),
            cache_dir: home,
            download_url: "https://binaries.soliditylang.org".into(),
        }
    }
}

impl SolcConfig {
    /// For tests and benchmarks, which have no command line: the defaults, overridden by
    /// `GASWISE_SOLC_SOURCE`, `GASWISE_SOLC_DIR` and `GASWISE_CACHE_DIR`. An unknown source downloads nothing.
    pub fn from_env() -> Self {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let usual = Self::default();
        Self {
            source: variable("GASWISE_SOLC_SOURCE")
                .map_or(usual.source, |name| name.parse().unwrap_or(SolcSource::Installed)),
            solc_dir: variable("GASWISE_SOLC_DIR").map_or(usual.solc_dir, PathBuf::from),
            cache_dir: variable("GASWISE_CACHE_DIR").map_or(usual.cache_dir, PathBuf::from),
            download_url: usual.download_url,
        }
    }
}

type Installation = Arc<OnceLock<Result<Installed, String>>>;

/// Every solc release, behind one cache. Threads share it.
pub struct Solc {
    config: SolcConfig,
    cache: Cache,
    installed: Mutex<BTreeMap<Version, Installation>>,
    workers: node::Pool,
    compiles: AtomicUsize,
}

impl Solc {
    pub fn new(config: SolcConfig) -> Self {
        Self {
            cache: Cache::new(config.cache_dir.join("builds"), MAX_CACHE_BYTES),
            config,
            installed: Mutex::default(),
            workers: node::Pool::default(),
            compiles: AtomicUsize::new(0),
        }
    }

    pub fn from_env() -> Self {
        Self::new(SolcConfig::from_env())
    }

    pub fn cache_dir(&self) -> &Path {
        &self.config.cache_dir
    }

    /// How many times a compiler has run. An answer from the cache does not count.
    pub fn compiles(&self) -> usize {
        self.compiles.load(Ordering::Relaxed)
    }

    /// solc's output for a standard-JSON input, or its errors.
    pub fn compile(&self, version: &Version, input: &impl Serialize) -> Result<Value, Error> {
        self.compile_until(version, input, None)
    }

    /// As [`Self::compile`], but stops the compiler at the deadline.
    pub fn compile_until(
        &self,
        version: &Version,
        input: &impl Serialize,
        deadline: Option<Instant>,
    ) -> Result<Value, Error> {
        let input = serde_json::to_string(input).map_err(|e| Error::Input(e.to_string()))?;
        let key = Cache::key(&version.to_string(), &input);
        if let Some(output) = self.cache.get(&key).and_then(|text| parse(version, &text).ok()) {
            return without_errors(output);
        }
        if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            return Err(Error::OutOfTime);
        }
        let installed = self.install(version)?;
        self.compiles.fetch_add(1, Ordering::Relaxed);
        let started = Instant::now();
        let text = match &installed {
            Installed::Native(binary) => native::compile(binary, version, &input, deadline),
            Installed::Npm(folder) => self.workers.compile(folder, version, &input, deadline),
        }?;
        tracing::debug!("solc {version}: {} kB in {:.2?}", input.len() / 1000, started.elapsed());
        let output = parse(version, &text)?;
        // Such a fault may be a lack of memory, which the next run need not meet.
        let faulted = errors(&output).any(|error| error["type"] == "Exception");
        if !faulted {
            self.cache.put(&key, &text);
        }
        without_errors(output)
    }

    fn install(&self, version: &Version) -> Result<Installed, Error> {
        let all = || self.installed.lock().unwrap_or_else(PoisonError::into_inner);
        let installation = all().entry(version.clone()).or_default().clone();
        installation.get_or_init(|| install::find(&self.config, version)).clone().map_err(|cause| {
            // The network may be back for the next audit.
            all().remove(version);
            Error::Unavailable { version: version.clone(), cause }
        })
    }
}

fn parse(version: &Version, text: &[u8]) -> Result<Value, Error> {
    if depth(text) > MAX_DEPTH {
        return Err(Error::Input(format!("the source nests more than {MAX_DEPTH} levels deep")));
    }
    let mut reader = serde_json::Deserializer::from_slice(text);
    reader.disable_recursion_limit();
    Value::deserialize(&mut reader).map_err(|error| Error::Crashed {
        version: version.clone(),
        cause: format!("its output is not JSON ({error})"),
    })
}

fn depth(json: &[u8]) -> usize {
    let (mut depth, mut deepest, mut quoted, mut escaped) = (0_usize, 0, false, false);
    for &byte in json {
        match byte {
            b'"' if !escaped => quoted = !quoted,
            b'{' | b'[' if !quoted => {
                depth += 1;
                deepest = deepest.max(depth);
            }
            b'}' | b']' if !quoted => depth = depth.saturating_sub(1),
            _ => {}
        }
        escaped = !escaped && byte == b'\\';
    }
    deepest
}

fn errors(output: &Value) -> impl Iterator<Item = &Value> {
    output["errors"].as_array().into_iter().flatten().filter(|error| error["severity"] == "error")
}

fn without_errors(output: Value) -> Result<Value, Error> {
    let diagnostics: Vec<Diagnostic> = errors(&output)
        .map(|error| {
            let field = |name: &str| error[name].as_str().unwrap_or_default();
            let summary = format!("{}: {}", field("type"), field("message"));
            let formatted = error["formattedMessage"].as_str().unwrap_or(&summary).to_owned();
            let file = error["sourceLocation"]["file"].as_str().map(String::from);
            Diagnostic { file, summary, formatted }
        })
        .collect();
    if diagnostics.is_empty() { Ok(output) } else { Err(Error::Source(diagnostics)) }
}

/// Whether a compiler's own version line, such as `0.8.30+commit.73712a01.Linux`, names `version`.
fn reports(line: &str, version: &Version) -> bool {
    line.trim().starts_with(&format!("{version}+"))
}
