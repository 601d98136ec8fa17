//! What an entry point is called with.

use alloy_dyn_abi::{DynSolType, Specifier};
use alloy_json_abi::Param;
use alloy_primitives::{Selector, U256};

use crate::term::{Op, Range, Symbol, Term, Terms, ZERO};

/// No call has the gas for more bytes than 2^this, in calldata, in memory or in an answer.
pub const SIZE_BITS: usize = 32;
/// Larger arguments are not written out.
const MAX_WORDS: usize = 512;

/// The lengths that arrays take in turn, and the length of `bytes` and strings.
pub type Shape = ([usize; 2], usize);

pub const SHAPES: [Shape; 5] = [([0, 0], 0), ([1, 1], 1), ([2, 2], 32), ([1, 2], 33), ([3, 3], 3)];

/// Calldata, or a constructor's arguments.
#[derive(Clone, Copy)]
pub struct Input {
    pub bytes: Term,
    pub size: Term,
}

impl Input {
    pub const EMPTY: Self = Self { bytes: ZERO, size: ZERO };

    /// Any bytes, which start with the selector if there is one.
    pub fn any(terms: &mut Terms, selector: Option<Selector>) -> Self {
        let low = U256::from(selector.map_or(0, |_| 4));
        let size = terms.fresh(Range { low, ..Range::bits(SIZE_BITS) });
        let bytes = match selector {
            Some(selector) => {
                let selector = terms.constant(U256::from_be_slice(&selector[..]));
                terms.opaque(Symbol::Calldata, &[selector], Range::ANY)
            }
            None => terms.fresh(Range::ANY),
        };
        Self { bytes, size }
    }

    /// Any values of these types and lengths, as every encoder writes them.
    pub fn well_formed(
        terms: &mut Terms,
        selector: Option<Selector>,
        types: &[DynSolType],
        shape: Shape,
    ) -> Option<Self> {
        let mut words = Encoder { terms, shape, arrays: 0, words: 0 }.tuple(types.iter())?;
        let size = 32 * words.len() + selector.map_or(0, |_| 4);
        if let Some(selector) = selector {
            let mut before = terms.constant(U256::from_be_slice(&selector[..]));
            words.push(ZERO);
            for word in &mut words {
                let front = terms.extract(*word, 32, 224);
                before = std::mem::replace(word, terms.append(before, front, 224));
            }
        }
        Some(Self { bytes: terms.data(size, &words), size: terms.number(size) })
    }
}

pub fn types(parameters: &[Param]) -> Option<Vec<DynSolType>> {
    parameters.iter().map(|parameter| parameter.resolve().ok()).collect()
}

pub fn is_dynamic(ty: &DynSolType) -> bool {
    match ty {
        DynSolType::Bytes | DynSolType::String | DynSolType::Array(_) => true,
        DynSolType::FixedArray(item, _) => is_dynamic(item),
        _ => ty.as_tuple().is_some_and(|types| types.iter().any(is_dynamic)),
    }
}

struct Encoder<'a> {
    terms: &'a mut Terms,
    shape: Shape,
    arrays: usize,
    words: usize,
}

impl Encoder<'_> {
    fn tuple<'t>(&mut self, types: impl Iterator<Item = &'t DynSolType>) -> Option<Vec<Term>> {
        let parts = types.map(|ty| Some((is_dynamic(ty), self.value(ty)?)));
        let parts = parts.collect::<Option<Vec<_>>>()?;
        let size = |(dynamic, words): &(bool, Vec<Term>)| if *dynamic { 1 } else { words.len() };
        let (start, mut head, mut tail) = (parts.iter().map(size).sum::<usize>(), vec![], vec![]);
        for (dynamic, words) in parts {
            head.extend(dynamic.then(|| self.terms.number(32 * (start + tail.len()))));
            if dynamic { &mut tail } else { &mut head }.extend(words);
        }
        Some([head, tail].concat())
    }

    fn value(&mut self, ty: &DynSolType) -> Option<Vec<Term>> {
        self.words += 1;
        (self.words <= MAX_WORDS).then_some(())?;
        Some(match ty {
            DynSolType::Bool => vec![self.terms.fresh(Range::BOOLEAN)],
            DynSolType::Address => vec![self.terms.fresh(Range::bits(160))],
            &DynSolType::Uint(bits) => vec![self.terms.fresh(Range::bits(bits))],
            &DynSolType::Int(bits) => {
                let operands =
                    [self.terms.number(bits / 8 - 1), self.terms.fresh(Range::bits(bits))];
                vec![self.terms.apply(Op::SignExtend, &operands)]
            }
            &DynSolType::FixedBytes(count) => vec![self.bytes(count)],
            DynSolType::Function => vec![self.bytes(24)],
            DynSolType::Bytes | DynSolType::String => {
                let length = self.shape.1;
                let mut words = vec![self.terms.number(length)];
                words.extend((0..length).step_by(32).map(|at| self.bytes((length - at).min(32))));
                words
            }
            DynSolType::Array(item) => {
                let length = self.shape.0[self.arrays % 2];
                self.arrays += 1;
                let items = self.tuple(std::iter::repeat_n(&**item, length))?;
                [vec![self.terms.number(length)], items].concat()
            }
            DynSolType::FixedArray(item, length) => {
                self.tuple(std::iter::repeat_n(&**item, *length))?
            }
            _ => self.tuple(ty.as_tuple()?.iter())?,
        })
    }

    fn bytes(&mut self, count: usize) -> Term {
        let value = self.terms.fresh(Range::bits(8 * count));
        self.terms.scale(value, U256::ONE << (256 - 8 * count))
    }
}
