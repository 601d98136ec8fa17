//! What an entry may hold, how it is named, and which of its text is embedded.

use std::time::SystemTime;

use gaswise_schemas::pattern::{Pattern, PatternOrigin};
use sha2::{Digest, Sha256};

use crate::Error;

pub(crate) const MAX_SIGNS: usize = 7;
const MAX_NAME_CHARS: usize = 120;
const MAX_PROSE_CHARS: usize = 2000;
const MAX_ENTRY_BYTES: usize = 64 << 10;
const MAX_IMPORT: usize = 20_000;

/// The text by which a pattern or a hypothesis is compared with others.
pub fn describe(name: &str, scenario: &str) -> String {
    format!("{name}. {scenario}")
}

/// An id for a new entry. The time is part of it, since a topic keeps only the newest record of an
/// id, and a second discovery must replace neither the first nor its removal.
pub fn new_id(name: &str) -> String {
    let hash = Sha256::digest(format!("{name} {:?} {}", SystemTime::now(), std::process::id()));
    hash[..6].iter().fold("p-".to_owned(), |id, byte| format!("{id}{byte:02x}"))
}

pub(crate) fn is_id(id: &str) -> bool {
    id.strip_prefix("p-")
        .is_some_and(|hex| hex.len() == 12 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// Reads one pattern, an array of them, or one a line.
pub fn parse_patterns(json: &str) -> Result<Vec<Pattern>, Error> {
    let json = json.trim_start_matches('\u{feff}');
    let patterns: Result<Vec<Pattern>, _> = match json.trim_start().starts_with('[') {
        true => serde_json::from_str(json),
        false => serde_json::Deserializer::from_str(json).into_iter().collect(),
    };
    let patterns = patterns.map_err(|error| Error::Invalid(format!("not a pattern: {error}")))?;
    if patterns.len() > MAX_IMPORT {
        return Err(Error::Invalid(format!("at most {MAX_IMPORT} patterns are taken at once")));
    }
    for (place, pattern) in (1..).zip(&patterns) {
        check_text(pattern).map_err(|cause| Error::Invalid(format!("pattern {place}: {cause}")))?;
    }
    Ok(patterns)
}

/// Checks an entry that is to join the base.
pub(crate) fn check(pattern: &Pattern) -> Result<(), Error> {
    if pattern.origin == PatternOrigin::BuiltIn || !is_id(&pattern.id) {
        return Err(Error::Invalid("a pattern's id must be p- and twelve hex digits".into()));
    }
    check_text(pattern)
}

pub(crate) fn check_text(pattern: &Pattern) -> Result<(), Error> {
    let within = |what: &str, text: &str, limit: usize| {
        if text.trim().is_empty() || text.chars().count() > limit {
            return Err(Error::Invalid(format!("its {what} must have 1 to {limit} characters")));
        }
        Ok(())
    };
    within("name", &pattern.name, MAX_NAME_CHARS)?;
    within("scenario", &pattern.scenario, MAX_PROSE_CHARS)?;
    pattern.signs.iter().try_for_each(|sign| within("signs", sign, MAX_PROSE_CHARS))?;
    if pattern.signs.len() > MAX_SIGNS {
        return Err(Error::Invalid(format!("it may have {MAX_SIGNS} signs at most")));
    }
    if serde_json::to_vec(pattern).map_or(true, |json| json.len() > MAX_ENTRY_BYTES) {
        return Err(Error::Invalid("it is larger than 64 kB".into()));
    }
    Ok(())
}
