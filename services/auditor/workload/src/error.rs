//! Why a workload cannot be read or used, and why a transaction is left out.

use std::io;

use gaswise_bytecode::ContractId;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("it cannot be read: {0}")]
    Io(io::Error),
    #[error("it is cut short{}; record or copy it again", in_line(*.line))]
    CutShort { line: Option<u64> },
    #[error("it is malformed{}: {cause}", in_line(*.line))]
    Malformed { line: Option<u64>, cause: String },
    #[error("it holds no transactions")]
    Empty,
    #[error(
        "it is not a workload; give calls that `gaswise record` wrote, the output of `forge test --json -vvv`, or a Foundry broadcast"
    )]
    UnknownFormat,
    #[error("it is too large: the limit is {limit} {what}")]
    TooLarge { limit: u64, what: &'static str },
    #[error("it is of another chain: it has a transaction of chain {found}, not {expected}")]
    OtherChain { expected: u64, found: u64 },
    #[error("its passing tests have no traces; run `forge test --json -vvv`")]
    NoTraces,
    #[error("none of its {0} tests passed")]
    NoPassingTest(usize),
    #[error("it has no receipts, so the script was only simulated; run it with --broadcast")]
    NotSent,
}

fn in_line(line: Option<u64>) -> String {
    line.map_or(String::new(), |line| format!(" in line {line}"))
}

impl ReadError {
    pub(crate) fn of_json(error: serde_json::Error, line: Option<u64>) -> Self {
        if error.is_io() {
            Self::from(io::Error::from(error))
        } else if error.is_eof() {
            Self::CutShort { line }
        } else {
            // The message may quote a value of any length.
            let cause = error.to_string().replace(" at line 1 column ", " at column ");
            Self::Malformed { line, cause: cause.chars().take(200).collect() }
        }
    }
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::CutShort { line: None },
            _ => Self::Io(error),
        }
    }
}

/// Why a transaction counts in no figure.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Reason {
    #[error("ended otherwise than recorded")]
    Status,
    #[error("returned other data than recorded")]
    Output,
    #[error("gave other logs than recorded")]
    Logs,
    #[error("used other gas than recorded")]
    Gas,
    #[error("could not be run ({0})")]
    Refused(String),
    #[error("ran out of gas or halted, and so used all the gas that was sent")]
    UsedAllGas,
    #[error("behaved otherwise when given spare gas")]
    GasLimit,
    #[error("behaved otherwise on the code that this source builds")]
    OtherBuild,
    #[error("called back into a test that used cheatcodes")]
    Cheatcodes,
}

/// A workload that says nothing about the contracts.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unusable {
    #[error(
        "the workload is for other code: none of its {transactions} transactions runs {contracts} as this source builds it; check the source, the compiler and its settings, or record it again"
    )]
    OtherCode { transactions: u64, contracts: String },
    #[error("no transaction of the workload can be measured: {transaction} {reason}")]
    NothingReplays { transaction: String, reason: Reason },
    #[error("the time budget ran out before the workload was replayed")]
    OutOfTime,
}

/// Why a rewrite cannot take the original's place in recorded state.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotCarried {
    #[error("the workload gives no value for the new immutable {0}")]
    Immutable(String),
    #[error("the workload gives no address for the library {0}")]
    Library(ContractId),
    #[error("storage moves, and {0} uses a slot that no variable is known to own")]
    Storage(String),
    #[error("the time budget ran out")]
    OutOfTime,
}
