//! Inline assembly, read from its text, since solc gives no tree for it before 0.6.

use std::{collections::HashMap, ops::Range};

use super::{File, NodeId};

pub struct Assembly {
    pub words: Vec<Word>,
    /// Past the closing brace. Old compilers report a range that runs on into the next token.
    pub(super) end: usize,
}

pub struct Word {
    pub text: Box<str>,
    /// The Solidity variable that it names.
    pub variable: Option<NodeId>,
}

impl Word {
    /// Whether it is a variable's `x.slot`, or `x_slot` before 0.7.
    pub fn is_slot(&self) -> bool {
        self.variable.is_some() && (self.text.ends_with(".slot") || self.text.ends_with("_slot"))
    }
}

impl Assembly {
    /// `references` maps the offsets of words to the variables that they name.
    pub(super) fn read(
        file: &File,
        span: Range<usize>,
        references: HashMap<usize, NodeId>,
    ) -> Self {
        let (mut words, mut depth, mut end) = (Vec::new(), 0, span.end);
        for token in file.code(span).skip_while(|token| token.text != "{") {
            let variable = references.get(&token.start).copied();
            words.push(Word { text: token.text.into(), variable });
            depth += i32::from(token.text == "{") - i32::from(token.text == "}");
            if depth == 0 {
                end = token.span().end;
                break;
            }
        }
        Self { words, end }
    }

    pub fn variables(&self) -> impl Iterator<Item = NodeId> {
        self.words.iter().filter_map(|word| word.variable)
    }

    pub fn uses(&self, opcode: &str) -> bool {
        self.words.iter().any(|word| word.variable.is_none() && &*word.text == opcode)
    }

    /// For each use of an opcode, the first word of its first argument.
    pub fn operands<'a>(&'a self, opcode: &'a str) -> impl Iterator<Item = &'a Word> {
        self.words.windows(3).filter(move |w| &*w[0].text == opcode).map(|w| &w[2])
    }

    /// For each use of an opcode, the words of each of its arguments.
    pub fn calls<'a>(&'a self, opcode: &'a str) -> impl Iterator<Item = Vec<&'a [Word]>> {
        let uses = self.words.windows(2).enumerate();
        uses.filter(move |(_, w)| &*w[0].text == opcode && &*w[1].text == "(")
            .map(|(at, _)| self.arguments(at))
    }

    /// The words of each argument of the call whose name stands at this position.
    pub fn arguments(&self, call: usize) -> Vec<&[Word]> {
        let (mut arguments, mut start, mut depth) = (Vec::new(), call + 2, 0);
        for (end, word) in self.words.iter().enumerate().skip(start) {
            if depth == 0 && matches!(&*word.text, "," | ")") {
                arguments.push(&self.words[start..end]);
                start = end + 1;
            }
            depth += i32::from(&*word.text == "(") - i32::from(&*word.text == ")");
            if depth < 0 {
                break;
            }
        }
        arguments
    }

    /// Where the call stands that takes the value at this position as an argument.
    pub fn passed_to(&self, value: usize) -> Option<usize> {
        let mut depth = 0;
        let statement = self.words[..value].iter().enumerate().rev();
        let (open, _) = statement.take_while(|(_, word)| !matches!(&*word.text, "{" | "}")).find(
            |(_, w)| {
                depth += i32::from(&*w.text == ")") - i32::from(&*w.text == "(");
                depth < 0
            },
        )?;
        open.checked_sub(1)
    }

    /// The `name` of `name := value`, for the value at this position.
    pub fn kept_in(&self, value: usize) -> Option<&Word> {
        let [.., name, colon, _] = &self.words[..value] else { return None };
        (&*colon.text == ":").then_some(name)
    }

    /// Where a name is read.
    pub fn readings<'a>(&'a self, name: &'a str) -> impl Iterator<Item = usize> {
        let pairs = self.words.windows(2).enumerate();
        pairs.filter(move |(_, w)| &*w[0].text == name && &*w[1].text != ":").map(|(at, _)| at)
    }

    /// For each `pointer.slot := value`, the pointer and the value's first word.
    pub fn slot_assignments(&self) -> impl Iterator<Item = (&Word, &Word)> {
        let pointers = self.words.iter().enumerate().filter(|(_, word)| word.is_slot());
        pointers.filter_map(|(at, pointer)| Some((pointer, self.value_of(at)?)))
    }

    /// Whether this word of the block is the pointer in a `pointer.slot := value`.
    pub fn aims(&self, word: &Word) -> bool {
        word.is_slot() && self.slot_assignments().any(|(pointer, _)| std::ptr::eq(pointer, word))
    }

    /// The variables on the left of a `:=`.
    pub fn assigned(&self) -> impl Iterator<Item = NodeId> {
        self.named(true)
    }

    /// The variables anywhere else.
    pub fn read_variables(&self) -> impl Iterator<Item = NodeId> {
        self.named(false)
    }

    fn named(&self, assigned: bool) -> impl Iterator<Item = NodeId> {
        let words = self.words.iter().enumerate();
        words.filter_map(move |(at, word)| {
            word.variable.filter(|_| self.value_of(at).is_some() == assigned)
        })
    }

    /// The first word after the `:=` that the name at this position stands before, alone or in a list.
    fn value_of(&self, name: usize) -> Option<&Word> {
        let after =
            (name + 1..self.words.len()).step_by(2).find(|&at| &*self.words[at].text != ",")?;
        self.words.get(after + 2).filter(|_| &*self.words[after].text == ":")
    }
}
