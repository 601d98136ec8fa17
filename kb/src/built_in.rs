//! The twelve patterns of RAGas's six categories.

use std::sync::LazyLock;

use gaswise_schemas::pattern::Pattern;

pub(crate) const FILES: [&str; 12] = [
    include_str!("../patterns/1.1-slot-packing.json"),
    include_str!("../patterns/1.2-redundant-storage-reads.json"),
    include_str!("../patterns/1.3-costly-state-transitions.json"),
    include_str!("../patterns/2.1-checked-safe-arithmetic.json"),
    include_str!("../patterns/2.2-loops.json"),
    include_str!("../patterns/3.1-calldata-and-memory.json"),
    include_str!("../patterns/3.2-type-conversions.json"),
    include_str!("../patterns/4.1-visibility.json"),
    include_str!("../patterns/4.2-redundant-code.json"),
    include_str!("../patterns/5.1-proxy-overhead.json"),
    include_str!("../patterns/6.1-optimizer-off.json"),
    include_str!("../patterns/6.2-optimizer-runs.json"),
];

/// In the order of their numbers.
pub fn built_in() -> &'static [Pattern] {
    static PATTERNS: LazyLock<[Pattern; 12]> = LazyLock::new(|| {
        FILES.map(|file| serde_json::from_str(file).expect("a test parses every built-in pattern"))
    });
    &*PATTERNS
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn twelve_whole_patterns_fall_in_six_categories() {
        let ids: Vec<&str> = built_in().iter().map(|pattern| pattern.id.as_str()).collect();
        assert_eq!(ids.join(" "), "1.1 1.2 1.3 2.1 2.2 3.1 3.2 4.1 4.2 5.1 6.1 6.2");
        let categories: HashSet<_> = built_in()
            .iter()
            .map(|pattern| (&pattern.id[..1], pattern.category.unwrap()))
            .collect();
        assert_eq!(categories.len(), 6);
        for pattern in built_in() {
            crate::entry::check_text(pattern).unwrap();
            assert!(!pattern.examples.is_empty(), "{}", pattern.id);
        }
    }
}
