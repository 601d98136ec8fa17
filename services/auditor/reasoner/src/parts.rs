//! Splits a file into views that fit a model's context.

use std::{collections::HashMap, ops::Range};

use gaswise_llm::estimate_tokens;

use crate::code::{Code, Role, View, overlap};

pub(crate) struct Parts {
    pub views: Vec<View>,
    /// Pieces that fit in no view.
    pub too_long: Vec<usize>,
}

/// Each function goes into one view, with as many of its contract's declarations as fill a third.
pub(crate) fn split(code: &Code, wanted: &View, room: u64) -> Parts {
    let size = |at: &usize| estimate_tokens(&code.render(code.pieces[*at].tokens.clone()));
    let sizes: HashMap<usize, u64> = wanted.iter().map(|at| (*at, size(at))).collect();
    let mut contexts: HashMap<&str, (Vec<usize>, u64)> = HashMap::new();
    for at in wanted {
        let piece = &code.pieces[*at];
        let (context, used) = contexts.entry(piece.contract).or_default();
        let fits = piece.role == Role::Declaration && *used + sizes[at] <= room / 3;
        if piece.role == Role::Frame || fits {
            context.push(*at);
            *used += sizes[at];
        }
    }
    let mut parts = Parts { views: Vec::new(), too_long: Vec::new() };
    let (mut view, mut used) = (View::new(), 0);
    for at in wanted.iter().filter(|at| code.pieces[**at].role != Role::Frame) {
        let (context, context_size) = &contexts[code.pieces[*at].contract];
        let own = if context.binary_search(at).is_ok() { 0 } else { sizes[at] };
        if context_size + own > room {
            parts.too_long.push(*at);
            continue;
        }
        let has_context = context.first().is_some_and(|first| view.contains(first));
        let mut added = own + if has_context { 0 } else { *context_size };
        if used + added > room {
            parts.views.push(std::mem::take(&mut view));
            (used, added) = (0, own + context_size);
        }
        if view.is_empty() || !has_context {
            view.extend(context);
        }
        view.insert(*at);
        used += added;
    }
    parts.views.extend((!view.is_empty()).then_some(view));
    parts
}

/// Smaller views that together show all of this one, or none if there are no such.
pub(crate) fn halve(code: &Code, view: &View) -> Vec<View> {
    let Parts { mut views, too_long } = split(code, view, estimate_tokens(&code.show(view)) / 2);
    for alone in too_long.iter().map(|at| focus(code, view, &code.pieces[*at].tokens)) {
        if !views.contains(&alone) {
            views.push(alone);
        }
    }
    if views.contains(view) { Vec::new() } else { views }
}

/// What stage 3 needs of a view: the place's own contract, without the functions beside its own.
pub(crate) fn focus(code: &Code, view: &View, place: &Range<usize>) -> View {
    let home = code.piece_at(place.start);
    let needed = |at: &usize| {
        let piece = &code.pieces[*at];
        let beside = piece.role == Role::Function && home.role == Role::Function;
        overlap(&piece.tokens, place) || ([home.contract, ""].contains(&piece.contract) && !beside)
    };
    view.iter().copied().filter(needed).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::code::tests::whole;

    #[test]
    fn every_function_is_shown_once_with_the_state_and_within_the_room() {
        let functions: String =
            (0..40).map(|n| format!("  function f{n}() public {{ total += {n}; }}\n")).collect();
        let huge = "total++; ".repeat(200);
        let text = format!(
            "contract A {{\n  uint total;\n{functions}  function huge() public {{ {huge} }}\n}}"
        );
        let (code, view) = whole(&text);
        let parts = split(&code, &view, 150);
        let shown: Vec<String> = parts.views.iter().map(|view| code.show(view)).collect();
        for text in &shown {
            assert!(text.starts_with("contract A {\n  uint total;") && text.ends_with("\n}"));
            assert!(estimate_tokens(text) <= 150);
        }
        assert!((0..40).all(|n| shown.concat().matches(&format!("f{n}(")).count() == 1));
        assert_eq!(code.pieces[parts.too_long[0]].name, Some("huge"));
        assert_eq!(split(&code, &view, 10_000).views, [view]);
    }
}
