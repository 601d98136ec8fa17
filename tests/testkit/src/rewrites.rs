//! Fixtures that are a contract followed by rewrites of it.
//!
//! Each rewrite begins with `//~ KIND: NAME`, and is a list of `//- old` and `//+ new` lines.

pub struct Rewrite<'a> {
    /// What a test must find of it.
    pub kind: &'a str,
    pub name: &'a str,
    pub edits: Vec<(&'a str, &'a str)>,
}

/// The contract's source, and its rewrites.
pub fn parse(fixture: &str) -> (&str, Vec<Rewrite<'_>>) {
    let mut parts = fixture.split("\n//~ ");
    let source = parts.next().expect("a split has a first part");
    let rewrites = parts.map(|part| {
        let title = part.lines().next().and_then(|line| line.split_once(": "));
        let (kind, name) = title.expect("a kind and a name");
        let marked =
            |mark| part.lines().filter_map(move |line| line.strip_prefix(mark)).map(str::trim);
        Rewrite { kind, name, edits: marked("//-").zip(marked("//+")).collect() }
    });
    (source, rewrites.collect())
}

/// The source with each old text, which must occur once, replaced.
pub fn edit(source: &str, edits: &[(&str, &str)]) -> String {
    edits.iter().fold(source.to_owned(), |source, (old, new)| {
        assert_eq!(source.matches(old).count(), 1, "`{old}` must occur once");
        source.replace(old, new)
    })
}
