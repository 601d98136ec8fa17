//! A way in which an edit may change behaviour that calls from an account do not show.

use std::fmt;

use gaswise_schemas::report::Consent;
use serde::{Deserialize, Serialize};

use crate::ast::Node;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum HazardKind {
    GasBudget,
    StaticCall,
    ForeignStorage,
    /// The same, in a contract that shows no sign of running there.
    OwnStorage,
    Recursion,
    MemoryGrowth,
    Termination,
    DirtyBits,
    ReturnData,
    CalldataValidation,
    StorageAlias,
    GasRead,
    CodeRead,
    MemoryLayout,
    CodeGenerator,
    SharedFile,
    Shadowing,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hazard {
    pub kind: HazardKind,
    pub file: String,
    /// In the original.
    pub line: u32,
    /// The function, or other declaration, that the edit changes.
    pub function: String,
    /// What puts the code in that context, where that lies elsewhere.
    pub cause: Option<String>,
}

impl HazardKind {
    pub fn code(self) -> &'static str {
        match self {
            Self::GasBudget => "gas-budget",
            Self::StaticCall => "static-call",
            Self::ForeignStorage => "foreign-storage",
            Self::OwnStorage => "own-storage",
            Self::Recursion => "recursion",
            Self::MemoryGrowth => "memory-growth",
            Self::Termination => "termination",
            Self::DirtyBits => "dirty-bits",
            Self::ReturnData => "return-data",
            Self::CalldataValidation => "calldata-validation",
            Self::StorageAlias => "storage-alias",
            Self::GasRead => "gas-read",
            Self::CodeRead => "code-read",
            Self::MemoryLayout => "memory-layout",
            Self::CodeGenerator => "code-generator",
            Self::SharedFile => "shared-file",
            Self::Shadowing => "shadowing",
        }
    }

    /// The consent by which the owner rules this hazard out, if only the owner can know.
    pub fn consent(self) -> Option<Consent> {
        (self == Self::OwnStorage).then_some(Consent::Layout)
    }

    fn consequence(self) -> &'static str {
        match self {
            Self::GasBudget => "may make a path cost more in code that runs on a gas budget",
            Self::StaticCall => "changes which paths write, and so fail under STATICCALL",
            Self::ForeignStorage => {
                "does not hold where the code runs on another account's storage"
            }
            Self::OwnStorage => "holds only if nothing delegates to the contract",
            Self::Recursion => "takes more stack in each round of a recursion",
            Self::MemoryGrowth => "allocates more memory in each round of a loop or recursion",
            Self::Termination => "skips code that may never end, and so refuse the call",
            Self::DirtyBits => "changes which high bits of a narrow value assembly sees",
            Self::ReturnData => "changes which call's return data assembly sees",
            Self::CalldataValidation => "changes which malformed calldata is refused",
            Self::StorageAlias => "takes two accesses to be apart that may reach one slot",
            Self::GasRead => "changes what gasleft() gives to the project's logic",
            Self::CodeRead => "changes bytecode that the project's logic depends on",
            Self::MemoryLayout => "may change memory that assembly uses without owning it",
            Self::Shadowing => "may bind a name to another declaration",
            Self::CodeGenerator => "may mean something else under the new compiler settings",
            Self::SharedFile => {
                "may mean something else in another compilation that holds its file"
            }
        }
    }

    pub(super) fn at(self, edited: Node) -> Hazard {
        Hazard {
            kind: self,
            file: edited.file().path.clone(),
            line: edited.file().line_number(edited.span().start),
            function: edited.name().into(),
            cause: None,
        }
    }
}

impl Hazard {
    pub(super) fn because(self, cause: &str) -> Self {
        Self { cause: Some(cause.into()), ..self }
    }
}

impl fmt::Display for Hazard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the change to `{}` {}", self.function, self.kind.consequence())?;
        self.cause.iter().try_for_each(|cause| write!(f, ": {cause}"))
    }
}
