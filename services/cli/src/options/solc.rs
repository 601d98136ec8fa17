//! Where compilers and the solver come from, for every command that compiles.

use std::ffi::OsString;

use gaswise_compiler::{SolcConfig, SolcSource};
use gaswise_engine::Z3Config;

#[derive(clap::Args)]
#[command(next_help_heading = "Compilers")]
pub struct SolcOptions {
    /// Where compilers come from: auto, installed, download or npm
    #[arg(long, default_value = "auto", value_name = "SOURCE")]
    solc_source: SolcSource,
    /// A mirror of the official solc builds
    #[arg(long, value_name = "URL")]
    solc_url: Option<String>,
    /// Where to install compilers and z3 [default: gaswise/solc in the user's cache folder]
    #[arg(long, value_name = "DIR")]
    solc_dir: Option<OsString>,
    /// Where to cache builds and evidence [default: gaswise in the user's cache folder]
    #[arg(long, value_name = "DIR")]
    cache_dir: Option<OsString>,
    /// Try no proofs
    #[arg(long, help_heading = "Proofs")]
    no_proof: bool,
    /// The solver to use [default: the pinned release, from the PATH or fetched once]
    #[arg(long, value_name = "PATH", help_heading = "Proofs")]
    z3: Option<OsString>,
    /// A mirror of the files that z3's makers publish on PyPI, or `off` to fetch nothing
    #[arg(long, value_name = "URL", help_heading = "Proofs")]
    z3_url: Option<String>,
}

impl SolcOptions {
    /// Nothing, if no proofs are wanted.
    pub fn z3(&self) -> Option<Z3Config> {
        let url =
            self.z3_url.as_deref().filter(|url| !url.is_empty()).unwrap_or(Z3Config::DOWNLOAD_URL);
        (!self.no_proof).then(|| Z3Config {
            command: self.z3.clone().filter(|path| !path.is_empty()).map(Into::into),
            folder: self.config().solc_dir,
            download_url: (url != "off").then(|| url.into()),
        })
    }

    /// An empty value, as a compose file gives for an unset variable, means the default.
    pub fn config(&self) -> SolcConfig {
        let usual = SolcConfig::default();
        let folder = |given: &Option<OsString>, usual| {
            given.clone().filter(|path| !path.is_empty()).map_or(usual, Into::into)
        };
        let url = self.solc_url.clone().filter(|url| !url.is_empty());
        SolcConfig {
            source: self.solc_source,
            solc_dir: folder(&self.solc_dir, usual.solc_dir),
            cache_dir: folder(&self.cache_dir, usual.cache_dir),
            download_url: url.unwrap_or(usual.download_url),
        }
    }
}
