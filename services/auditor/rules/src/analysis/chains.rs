//! Runs of `&&`, or of `||`, whose later operands may be skipped.

use super::flow;
use crate::{
    Program,
    ast::{Kind, Location, Node},
};

pub struct Chain<'p> {
    pub whole: Node<'p>,
    /// In order, each with its parentheses.
    pub operands: Vec<Node<'p>>,
}

fn is_link(node: Node) -> bool {
    node.is(Kind::Binary) && matches!(node.name(), "&&" | "||")
}

impl<'p> Chain<'p> {
    /// The chain that this node is the whole of, if a call that succeeds may stop it early.
    pub fn at(whole: Node<'p>) -> Option<Self> {
        let continues = |node: Node| is_link(node) && node.name() == whole.name();
        if !is_link(whole) || whole.parent().is_some_and(continues) {
            return None;
        }
        let must_run = whole.statement().and_then(flow::check).is_some_and(|(condition, value)| {
            condition.bare() == whole && value == (whole.name() == "&&")
        });
        let (mut operands, mut pending) = (Vec::new(), vec![whole]);
        while let Some(node) = pending.pop() {
            match continues(node) {
                true => pending.extend(Vec::from_iter(node.children()).into_iter().rev()),
                false => operands.push(node),
            }
        }
        (!must_run && !flow::is_on_revert_path(whole)).then_some(Self { whole, operands })
    }

    /// The innermost such chain around an expression.
    pub fn around(node: Node<'p>) -> Option<Self> {
        node.ancestors().take_while(|outer| Some(*outer) != node.statement()).find_map(Self::at)
    }
}

impl Program {
    /// Whether an expression may be evaluated earlier, later or not at all, and leave no sign of it.
    pub(crate) fn is_free_to_move(&self, expression: Node) -> bool {
        // Reading from calldata refuses a malformed value.
        let decodes = expression.subtree().any(|part| part.ty().is_in(Location::Calldata));
        !decodes && self.is_repeatable(expression) && self.is_total(expression)
    }
}
