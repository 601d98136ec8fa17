//! A parameter's type, with what its name suggests about its values.

use alloy_dyn_abi::{DynSolType, DynSolValue, Specifier};
use alloy_json_abi::Param;

/// Values of more words than this are not made up: no transaction could pay for them.
const MAX_WORDS: usize = 4096;

#[derive(Clone, Debug)]
pub enum Shape {
    Leaf(DynSolType, Hint),
    /// The length is None for a dynamic array.
    Array(Box<Shape>, Option<usize>),
    Tuple(Vec<Shape>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hint {
    None,
    Contract,
    Enum,
    Moment,
    Duration,
    Index,
    Rate,
    Decimals,
    Minimum,
    Maximum,
    Signature,
}

impl Shape {
    pub fn tuple(params: &[Param]) -> Option<Self> {
        let shapes = params.iter().map(|param| Self::new(&param.resolve().ok()?, param));
        shapes.collect::<Option<_>>().map(Self::Tuple).filter(|shape| shape.words() <= MAX_WORDS)
    }

    fn new(ty: &DynSolType, param: &Param) -> Option<Self> {
        Some(match ty {
            DynSolType::Array(item) => Self::Array(Box::new(Self::new(item, param)?), None),
            DynSolType::FixedArray(item, length) => {
                Self::Array(Box::new(Self::new(item, param)?), Some(*length))
            }
            DynSolType::Tuple(_) => Self::tuple(&param.components)?,
            leaf => Self::Leaf(leaf.clone(), Hint::of(param)),
        })
    }

    fn words(&self) -> usize {
        match self {
            Self::Leaf(..) => 1,
            Self::Array(item, length) => item.words().saturating_mul(length.unwrap_or(2)),
            Self::Tuple(fields) => fields.iter().map(Self::words).fold(0, usize::saturating_add),
        }
    }

    pub fn fields(&self) -> &[Self] {
        match self {
            Self::Tuple(fields) => fields,
            _ => &[],
        }
    }

    /// Whether the value holds an enum other than the first, which is the only one sure to exist.
    pub fn may_exceed_enum(&self, value: &DynSolValue) -> bool {
        let items = value.as_fixed_seq().or(value.as_array()).unwrap_or_default();
        match self {
            Self::Leaf(_, hint) => {
                *hint == Hint::Enum && value.as_word().is_some_and(|word| !word.is_zero())
            }
            Self::Array(shape, _) => items.iter().any(|item| shape.may_exceed_enum(item)),
            Self::Tuple(shapes) => {
                shapes.iter().zip(items).any(|(shape, item)| shape.may_exceed_enum(item))
            }
        }
    }
}

impl Hint {
    fn of(param: &Param) -> Self {
        match &param.internal_type {
            Some(ty) if ty.is_contract() => Self::Contract,
            Some(ty) if ty.is_enum() => Self::Enum,
            _ => Self::named(&param.name),
        }
    }

    pub fn named(name: &str) -> Self {
        let name = name.trim_matches('_');
        let lower = name.to_ascii_lowercase();
        let has = |words: &[&str]| words.iter().any(|word| lower.contains(word));
        let ends = |words: &[&str]| words.iter().any(|word| name.ends_with(word));
        if lower == "v" || lower == "sig" || has(&["signature"]) {
            Self::Signature
        } else if has(&["decimals"]) {
            Self::Decimals
        } else if has(&["duration", "period", "delay", "cliff", "interval", "seconds"]) {
            Self::Duration
        } else if has(&["deadline", "expir", "time", "until", "start", "before"])
            || ends(&["At", "end"])
        {
            Self::Moment
        } else if has(&["index", "idx", "nonce"]) || ends(&["id", "Id", "ID", "ids", "Ids"]) {
            Self::Index
        } else if has(&["fee", "bps", "percent", "rate", "tax", "ratio", "threshold", "quorum"]) {
            Self::Rate
        } else if lower.starts_with("min") && !lower.starts_with("mint") || ends(&["Min"]) {
            Self::Minimum
        } else if has(&["max", "supply", "cap", "limit"]) {
            Self::Maximum
        } else if has(&["token", "router", "factory", "oracle", "registry", "impl", "contract"]) {
            Self::Contract
        } else {
            Self::None
        }
    }
}
