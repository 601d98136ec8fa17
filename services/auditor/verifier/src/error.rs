//! Why a contract could not be run at all.

use crate::ContractId;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("the compiler's output for {contract} is malformed: {cause}")]
    Malformed { contract: ContractId, cause: String },
    #[error("the build lacks the bytecode of {0}")]
    Missing(ContractId),
    #[error("{0} is abstract or an interface, so it cannot be deployed")]
    NoBytecode(ContractId),
    #[error("the contract could not be deployed: {0}")]
    NotDeployable(String),
    #[error("unknown fork {0:?}: choose shanghai, cancun, prague or osaka")]
    UnknownFork(String),
}
