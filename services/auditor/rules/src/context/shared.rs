//! Files that another compilation also holds, with uses that this one does not show.

use super::{Hazard, HazardKind, change::Change};
use crate::{
    analysis::live::{has_two_meanings, is_named_elsewhere},
    ast::{Kind, Mutability, Node},
};

pub fn hazard(change: &Change) -> Option<Hazard> {
    let is_definition = |old: Node| {
        matches!(old.kind(), Kind::Struct | Kind::Enum)
            || (old.is(Kind::Variable) && old.mutability() == Mutability::Constant)
    };
    let edited = change.declarations().find(|&old| {
        has_two_meanings(old.file()) || (is_definition(old) && is_named_elsewhere(old))
    })?;
    Some(HazardKind::SharedFile.at(edited))
}
