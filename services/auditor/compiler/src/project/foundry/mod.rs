//! Foundry projects, from `foundry.toml` alone: `forge` is never run.

mod config;
mod profile;
mod remappings;

use std::collections::BTreeMap;

use globset::{Glob, GlobMatcher};

use self::profile::Profile;
pub use self::{config::FoundryConfig, remappings::remappings};
use super::{
    LoadOptions, Project,
    disk::Place,
    folder::{self, Layout},
    read, units,
};
use crate::Error;

pub const FILE: &str = "foundry.toml";

pub fn load(mut place: Place, options: &LoadOptions) -> Result<Project, Error> {
    let disk = place.root.join(FILE);
    let text = read::text(&disk)?;
    let name = options.profile.as_deref().unwrap_or("default");
    let in_config = |cause: String| Error::Input(format!("{}: {cause}", disk.display()));
    let profile = Profile::read(&text, name).map_err(in_config)?;
    let has = |folder: &str| place.root.join(folder).is_dir();
    let usual = if !has("src") && has("contracts") { "contracts" } else { "src" };
    let sources = vec![folder_name(profile.src.as_deref().unwrap_or(usual))];
    let support =
        [profile.test.as_deref().unwrap_or("test"), profile.script.as_deref().unwrap_or("script")];
    place.libraries = match &profile.libs {
        Some(libs) => libs.iter().map(|folder| folder_name(folder)).collect(),
        None => vec!["lib".into(), "node_modules".into(), "dependencies".into()],
    };
    place.libraries.retain(|folder| !folder.is_empty());
    let detect = profile.auto_detect_remappings.unwrap_or(true);
    let remappings = remappings(&place, &profile.remappings, detect)?;
    let mut project = Project { remappings, ..Project::default() };
    let skipped: Vec<GlobMatcher> = profile
        .skip
        .iter()
        .map(|pattern| glob(pattern))
        .collect::<Result<_, _>>()
        .map_err(in_config)?;
    let layout = Layout {
        sources,
        support: support.map(folder_name).into(),
        skip: &|name| skipped.iter().any(|glob| glob.is_match(name)),
        spare: BTreeMap::new(),
    };
    folder::read_sources(&mut project, &place, &layout)?;
    units::plan(&mut project, options, |_, files| profile.recipe(files).map_err(in_config))?;
    // Settings from the command line are not the file's, so they are not written to it.
    if !options.sets_optimizer() {
        project.foundry = Some(FoundryConfig::new(disk.clone(), text, name));
    }
    Ok(project)
}

/// `./src/` as `src`, and `.` as nothing.
fn folder_name(path: &str) -> String {
    let parts: Vec<&str> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    format!("{}{}", if path.starts_with('/') { "/" } else { "" }, parts.join("/"))
}

fn glob(pattern: &str) -> Result<GlobMatcher, String> {
    let glob = Glob::new(pattern.trim_start_matches("./")).map_err(|error| error.to_string())?;
    Ok(glob.compile_matcher())
}
