//! Changes the compiler settings in `foundry.toml`, and keeps every other byte.

use std::{ops::Range, path::PathBuf, sync::Arc};

use gaswise_solidity::Settings;
use toml::de::DeTable;

use super::layers::snake_case;
use crate::LoadOptions;

#[derive(Clone, Debug)]
pub struct FoundryConfig {
    pub disk: PathBuf,
    /// As reports name it.
    pub path: String,
    pub text: Arc<str>,
    profile: String,
    decides_via_ir: bool,
}

impl FoundryConfig {
    pub(super) fn new(disk: PathBuf, path: String, text: String, profile: &str) -> Self {
        Self { disk, path, text: text.into(), profile: profile.into(), decides_via_ir: true }
    }

    /// Tries each edit, and reads the result as forge would. Nothing, if an edit of the optimizer
    /// would be overruled, be refused, or change anything else.
    pub(super) fn if_editable(
        self,
        read_back: impl Fn(&str) -> Option<Settings>,
        options: &LoadOptions,
    ) -> Option<Self> {
        let (mut wanted, mut edited) = (read_back(&self.text)?, self.clone());
        (wanted.optimizer.enabled, wanted.optimizer.runs) = (true, wanted.optimizer.runs ^ 1);
        edited.set_optimizer(wanted.optimizer.runs);
        read_back(&edited.text).filter(|settings| *settings == wanted)?;
        wanted.via_ir ^= true;
        edited.set_via_ir(wanted.via_ir);
        let decides_via_ir = options.via_ir.is_none() && read_back(&edited.text) == Some(wanted);
        Some(Self { decides_via_ir, ..self })
    }

    /// The width that `forge fmt` wraps code at.
    pub fn line_length(&self) -> usize {
        const DEFAULT: usize = 120;
        let root = toml::from_str::<toml::Value>(&self.text).ok();
        let in_profile = |name: &str| root.as_ref()?.get("profile")?.get(name);
        let mut tables =
            [in_profile(&self.profile), in_profile("default"), root.as_ref()].into_iter();
        let length = tables.find_map(|table| table?.get("fmt")?.get("line_length")?.as_integer());
        length.and_then(|length| length.try_into().ok()).unwrap_or(DEFAULT)
    }

    /// The bytes that a finding about the optimizer points to.
    pub fn optimizer_span(&self) -> Range<usize> {
        let keys = ["optimizer_runs", "optimizer"];
        let value = keys.iter().find_map(|key| self.value_span(key));
        let off = self.value_span("optimizer").filter(|span| &self.text[span.clone()] == "false");
        off.or(value).or_else(|| self.header_span()).unwrap_or(0..0)
    }

    pub(in crate::project) fn set_optimizer(&mut self, runs: u64) {
        self.set("optimizer_runs", &runs.to_string());
        self.set("optimizer", "true");
    }

    /// False, with no edit, where this file does not decide it.
    pub(in crate::project) fn set_via_ir(&mut self, via_ir: bool) -> bool {
        if self.decides_via_ir {
            self.set("via_ir", &via_ir.to_string());
        }
        self.decides_via_ir
    }

    fn set(&mut self, key: &str, value: &str) {
        let newline = if self.text.contains("\r\n") { "\r\n" } else { "\n" };
        let mut text = self.text.to_string();
        if let Some(span) = self.value_span(key) {
            text.replace_range(span, value);
        } else if let Some(after) = self.value_span("optimizer").or_else(|| self.header_span()) {
            let rest = &text[after.end..];
            let line_end = after.end + rest.find(['\r', '\n']).unwrap_or(rest.len());
            text.insert_str(line_end, &format!("{newline}{key} = {value}"));
        } else {
            let gap = if text.is_empty() { "" } else { newline };
            text += &format!("{gap}[profile.{}]{newline}{key} = {value}{newline}", self.profile);
        }
        self.text = text.into();
    }

    fn value_span(&self, key: &str) -> Option<Range<usize>> {
        let file = DeTable::parse(&self.text).ok()?.into_inner();
        let nested = file.get("profile").and_then(|all| all.get_ref().as_table());
        let mut sections = nested.into_iter().flatten().chain(&file);
        let profile = sections.find(|(name, _)| name.get_ref().eq_ignore_ascii_case(&self.profile));
        let profile = profile?.1.get_ref().as_table()?;
        let entry = profile.iter().find(|(name, _)| snake_case(name.get_ref()) == key);
        entry.map(|(_, value)| value.span())
    }

    fn header_span(&self) -> Option<Range<usize>> {
        let wanted = [format!("[profile.{}]", self.profile), format!("[{}]", self.profile)];
        let mut start = 0;
        self.text.split_inclusive('\n').find_map(|line| {
            let code = line.split('#').next().unwrap_or_default().trim_end();
            let span = start..start + code.len();
            start += line.len();
            let bare = code.replace([' ', '\t', '"', '\'', '\u{feff}'], "");
            wanted.iter().any(|header| header.eq_ignore_ascii_case(&bare)).then_some(span)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_optimizer_changes() {
        for (before, profile, after) in [
            (
                "[profile.default] # ours\r\noptimizer = false # why\r\n[fmt]\r\n",
                "default",
                "[profile.default] # ours\r\noptimizer = true # why\r\noptimizer_runs = 9\r\n[fmt]\r\n",
            ),
            (
                "[profile.default]\noptimizer-runs = 1_000\n[profile.ci]\noptimizer = false\n",
                "default",
                "[profile.default]\noptimizer = true\noptimizer-runs = 9\n[profile.ci]\noptimizer = false\n",
            ),
            (
                "[profile.default]\noptimizer = false\n[profile.ci]",
                "ci",
                "[profile.default]\noptimizer = false\n[profile.ci]\noptimizer = true\noptimizer_runs = 9",
            ),
            ("", "default", "[profile.default]\noptimizer = true\noptimizer_runs = 9\n"),
        ] {
            let mut config =
                FoundryConfig::new(PathBuf::new(), String::new(), before.into(), profile);
            config.set_optimizer(9);
            assert_eq!(&*config.text, after);
        }
    }
}
