//! Finds z3 on this machine, or takes it from its makers' wheel, whose hash is pinned here.

use std::{
    env::consts::{ARCH, EXE_SUFFIX, OS},
    fs::{self, File},
    io::{self, Cursor},
    path::{Path, PathBuf},
    time::Duration,
};

use alloy_primitives::hex;
use gaswise_http::{Client, ServiceUrl};
use sha2::{Digest, Sha256};

use super::{Process, VERSION, Z3Config, process::PATIENCE};

/// The wheels are under a third of it.
const MAX_DOWNLOAD_BYTES: u64 = 160 << 20;
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(300);

type Failure = Box<dyn std::error::Error>;

/// A wheel's folder, its platform tag, and its SHA-256 hash.
fn wheel() -> Option<[&'static str; 3]> {
    Some(match (OS, ARCH) {
        ("linux", "x86_64") => [
            "7e/46/fae38234604627a175c91baa0a02bcb4c42786e33102a0f83cd3604e5965",
            "manylinux_2_27_x86_64",
            "fd14a8733748c4e5a6f8aa458ab592753436c97ee0900a17bcfd6f618bc7d060",
        ],
        ("linux", "aarch64") => [
            "d0/a2/e73af2bcc8d59f9b6b459e381fb3002d5df83342ceefc26ec24329cd8d90",
            "manylinux_2_38_aarch64",
            "c5b8e9128dc835a341ab603541e8439af2c8643ee90900f77dc37e8edd6442f4",
        ],
        ("macos", "aarch64") => [
            "18/76/018e4426dde0cceb3b88bccd553aed4c5e8bf594e44d8cb37dfaebc39a79",
            "macosx_13_0_arm64",
            "e891d3a0e31f5899d3beed8345b4565787cb59d9e2bb205ec86a776674096e89",
        ],
        ("macos", "x86_64") => [
            "b3/f0/2995c99438e948678e293c97dfecc86680384e51e1d31af1fe6b34dc5d55",
            "macosx_13_0_x86_64",
            "a48f023c77cbd15a9b1a91289e72a4cf186670478a06434e1bc77c98c76b2374",
        ],
        _ => return None,
    })
}

pub fn find(config: &Z3Config) -> Result<(PathBuf, String), String> {
    if let Some(command) = &config.command {
        let version =
            version(command).map_err(|cause| format!("{}: {cause}", command.display()))?;
        return Ok((command.clone(), version));
    }
    let folder = std::path::absolute(&config.folder).map_err(|error| error.to_string())?;
    let installed = folder.join(format!("z3-{VERSION}{EXE_SUFFIX}"));
    let path = std::env::var_os("PATH").unwrap_or_default();
    // A relative entry would run a file of the audited project.
    let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
    let places =
        folders.map(|folder| folder.join(format!("z3{EXE_SUFFIX}"))).chain([installed.clone()]);
    let running = places.filter(|place| place.is_file());
    let running =
        Vec::from_iter(running.filter_map(|place| Some((place.clone(), version(&place).ok()?))));
    if let Some(pinned) = running.iter().find(|(_, version)| version == VERSION) {
        return Ok(pinned.clone());
    }
    let fetched = match &config.download_url {
        Some(url) => {
            install(url, &installed).map_err(|cause| format!("the download failed ({cause})"))
        }
        None => Err("downloads are off".into()),
    };
    match (fetched, running.into_iter().next()) {
        (Ok(()), _) => Ok((installed, VERSION.into())),
        (Err(_), Some(other)) => Ok(other),
        (Err(cause), None) => Err(format!("it is not on the PATH, and {cause}")),
    }
}

fn version(command: &Path) -> Result<String, String> {
    let answer = Process::start(command, PATIENCE)?.ask("(get-info :version)")?;
    let version =
        answer.strip_prefix("(:version \"").and_then(|rest| rest.split(['"', ' ']).next());
    Ok(version.ok_or("it does not answer as z3 does")?.into())
}

/// The file appears whole or not at all, once among all processes.
fn install(base_url: &str, file: &Path) -> Result<(), Failure> {
    let [path, tag, hash] = wheel().ok_or(format!("there is no wheel for {OS} on {ARCH}"))?;
    let folder = file.parent().ok_or("its file has no folder")?;
    let in_folder = |error: io::Error| format!("{}: {error}", folder.display());
    fs::create_dir_all(folder).map_err(in_folder)?;
    let lock = File::create(file.with_added_extension("lock")).map_err(in_folder)?;
    lock.lock()?;
    if file.is_file() && version(file).is_ok() {
        return Ok(());
    }
    tracing::info!("downloading z3 {VERSION}");
    let url = ServiceUrl::parse(base_url, "z3 download", &["http", "https"])?;
    let client = Client::new(url, DOWNLOAD_TIMEOUT).following_redirects();
    let name = format!("z3_solver-{VERSION}.0-py3-none-{tag}.whl");
    let response = client.get(client.url().join(path.split('/').chain([&*name]))).send()?;
    if !response.status().is_success() {
        return Err(format!("{} answered HTTP {}", client.url(), response.status()).into());
    }
    let bytes = response.bytes(MAX_DOWNLOAD_BYTES)?;
    if hex::encode(Sha256::digest(&bytes)) != hash {
        return Err("its SHA-256 hash is not the pinned one".into());
    }
    let mut wheel = zip::ZipArchive::new(Cursor::new(bytes))?;
    let mut partial = tempfile::NamedTempFile::new_in(folder).map_err(in_folder)?;
    let member = format!("z3_solver-{VERSION}.0.data/data/bin/z3");
    io::copy(&mut wheel.by_name(&member)?, &mut partial)?;
    let partial = partial.into_temp_path();
    #[cfg(unix)]
    fs::set_permissions(&partial, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    version(&partial)?;
    Ok(partial.persist(file)?)
}
