//! Reads workloads, and keeps the transactions that replay as recorded.

mod broadcast;
mod forge;
mod recorded;

use std::{
    collections::BTreeMap,
    io::{BufReader, Cursor, Read},
};

use alloy_primitives::{Address, B256, Bytes, TxKind, address, hex, map::HashMap};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
pub use forge::{ForgeSettings, Tests};
use gaswise_evm::{Code, Fork, State};
use gaswise_schemas::usage::Survey;
pub use recorded::check_record;

use crate::{
    ReadError, Reason,
    transaction::{Outcome, Transaction},
};

pub const MAX_TRANSACTIONS: u64 = 200_000;
/// Of the code, calldata and slots that are kept. Equal code counts once.
const MAX_KEPT_BYTES: u64 = 2 << 30;
/// Of one file, unpacked.
const MAX_FILE_BYTES: u64 = 32 << 30;
const BUFFER_BYTES: usize = 1 << 16;
const GZIP: [u8; 2] = [0x1f, 0x8b];

/// The deterministic deployment proxy, which Foundry uses for CREATE2: calldata is a salt, then init code.
const DEPLOYER: Address = address!("4e59b44847b379578588920ca78fbf26c0b4956c");
const DEPLOYER_CODE: &[u8] = &hex!(
    "7fffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffe0"
    "3601600081602082378035828234f58015156039578182fd5b8082525050506014600cf3"
);

#[derive(Default)]
pub struct Workload {
    pub(crate) checked: Vec<Checked>,
    pub(crate) left_out: Vec<LeftOut>,
    /// Present once the output of `forge test` has been read.
    pub tests: Option<Tests>,
    /// The contracts whose traffic it is, if it is that of a few. In a transaction that also runs
    /// other copies of their code, those copies are not rewritten.
    pub credited: Vec<Address>,
    /// Their usage, to scale a saving to.
    pub survey: Option<Survey>,
    /// What tests run under: they have no chain to say.
    fork: Fork,
    chain_id: Option<u64>,
    /// The fork that the latest record of an unknown chain replayed under.
    latest_fork: Option<Fork>,
    /// By its hex. Most of a file is the same few codes again.
    codes: HashMap<Box<str>, Code>,
    kept_bytes: u64,
    /// What the broadcasts so far have left, by which a later one finds their contracts.
    broadcast: Option<State>,
}

/// A transaction that replayed as recorded.
pub struct Checked {
    pub transaction: Transaction,
    /// The hashes of the codes that it ran, or that it deployed if it is a creation.
    pub codes: Vec<B256>,
    pub created: Option<(Address, Code)>,
    pub digest: B256,
}

pub struct LeftOut {
    pub name: String,
    pub times: u64,
    pub reason: Reason,
    /// The codes that it may have run.
    pub codes: Vec<Code>,
}

enum Format {
    Recorded,
    Forge,
    Broadcast,
}

impl Workload {
    /// Tests are run under `fork`. Transactions of a chain must be of `chain_id`, if that is given.
    pub fn new(fork: Fork, chain_id: Option<u64>) -> Self {
        Self { fork, chain_id, ..Self::default() }
    }

    /// Adds recorded calls, the output of `forge test --json -vvv`, or a Foundry broadcast, gzipped
    /// or not. After an error the workload holds only a part, and should be dropped.
    pub fn read(&mut self, input: &mut dyn Read, forge: &ForgeSettings) -> Result<(), ReadError> {
        let (start, input) = peek(input)?;
        let input: Box<dyn Read> = if start.starts_with(&GZIP) {
            Box::new(MultiGzDecoder::new(input))
        } else {
            Box::new(input)
        };
        // PowerShell's `>` writes UTF-16.
        let decoded =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        let mut limited = decoded.take(MAX_FILE_BYTES);
        let (start, text) = peek(&mut limited)?;
        let mut text = BufReader::with_capacity(BUFFER_BYTES, text);
        let read = match Format::of(&start)? {
            Format::Recorded => recorded::read(self, &mut text),
            Format::Forge => forge::read(self, &mut text, forge),
            Format::Broadcast => broadcast::read(self, &mut text),
        };
        drop(text);
        if limited.limit() == 0 {
            return Err(ReadError::TooLarge { limit: MAX_FILE_BYTES >> 30, what: "GiB, unpacked" });
        }
        read
    }

    /// How many were read, creations and those that do not replay included.
    pub fn transactions(&self) -> u64 {
        let checked = self.checked.iter().map(|checked| checked.transaction.times);
        checked.chain(self.left_out.iter().map(|left_out| left_out.times)).sum()
    }

    /// Every code that a transaction ran or deployed, or may have.
    pub(crate) fn all_codes(&self) -> BTreeMap<B256, &Code> {
        let checked = self.checked.iter().flat_map(|checked| {
            let created = checked.created.iter().map(|(_, code)| code);
            checked.transaction.codes().chain(created)
        });
        let codes = checked.chain(self.left_out.iter().flat_map(|left_out| &left_out.codes));
        let mut by_hash = BTreeMap::new();
        by_hash.extend(codes.map(|code| (code.hash, code)));
        by_hash
    }

    fn on_chain(&mut self, found: u64) -> Result<(), ReadError> {
        match *self.chain_id.get_or_insert(found) {
            expected if expected == found => Ok(()),
            expected => Err(ReadError::OtherChain { expected, found }),
        }
    }

    fn keep(&mut self, bytes: usize) -> Result<(), ReadError> {
        self.kept_bytes += bytes as u64;
        if self.kept_bytes > MAX_KEPT_BYTES {
            let what = "GiB of distinct code, calldata and storage";
            return Err(ReadError::TooLarge { limit: MAX_KEPT_BYTES >> 30, what });
        }
        Ok(())
    }

    /// `replayed` is its run, if that was as recorded.
    fn add(
        &mut self,
        mut transaction: Transaction,
        replayed: Result<Outcome, Reason>,
    ) -> Result<(), ReadError> {
        if (self.checked.len() + self.left_out.len()) as u64 >= MAX_TRANSACTIONS {
            return Err(ReadError::TooLarge { limit: MAX_TRANSACTIONS, what: "transactions" });
        }
        self.keep(transaction.env.data.len())?;
        let deploys = transaction.env.kind == TxKind::Call(DEPLOYER);
        let outcome = replayed.and_then(|outcome| match outcome.seen.halted {
            true => Err(Reason::UsedAllGas),
            false => Ok(outcome),
        });
        let outcome = match outcome {
            Ok(outcome) => outcome,
            Err(_) if deploys || transaction.is_creation() => return Ok(()),
            Err(reason) => {
                let codes = transaction.codes().cloned().collect();
                let Transaction { name, times, .. } = transaction;
                self.left_out.push(LeftOut { name, times, reason, codes });
                return Ok(());
            }
        };
        let created = outcome.behaviour.created.first().cloned();
        let Some((address, code)) = created.filter(|_| deploys || transaction.is_creation()) else {
            let codes = outcome.seen.entries.iter().map(|entry| entry.code).collect();
            let checked = Checked { transaction, codes, created: None, digest: outcome.digest() };
            self.checked.extend((!checked.transaction.is_creation()).then_some(checked));
            return Ok(());
        };
        let mut digest = outcome.digest();
        transaction.script.creations = vec![(address, None)];
        if deploys {
            let env = &mut transaction.env;
            let init_code = Bytes::copy_from_slice(env.data.get(32..).unwrap_or_default());
            let origin = std::mem::replace(&mut env.caller, DEPLOYER);
            (env.kind, env.data) = (TxKind::Create, init_code);
            (env.gas_price, env.gas_priority_fee, env.tx_type) = (0, None, 0);
            let direct = crate::transaction::TestCall { origin, gas_price: 0, answers: Vec::new() };
            transaction.script.test.get_or_insert(direct);
            digest = transaction.run(&[], None).map_or(digest, |outcome| outcome.digest());
        }
        let codes = vec![code.hash];
        self.checked.push(Checked { transaction, codes, created: Some((address, code)), digest });
        Ok(())
    }
}

impl Format {
    /// By the first key.
    fn of(start: &[u8]) -> Result<Self, ReadError> {
        let text = String::from_utf8_lossy(start);
        let rest = match text.trim_start() {
            "" => return Err(ReadError::Empty),
            text => text.strip_prefix('{').ok_or(ReadError::UnknownFormat)?.trim_start(),
        };
        match rest.split('"').nth(1) {
            _ if rest.starts_with('}') => Err(ReadError::Empty),
            Some(suite) if suite.contains(".sol:") => Ok(Self::Forge),
            Some(key) if broadcast::KEYS.contains(&key) => Ok(Self::Broadcast),
            None => Ok(Self::Recorded),
            Some(_)
                if ["\"transaction", "\"block", "\"prestate", "\"receipt"]
                    .iter()
                    .any(|k| rest.contains(k)) =>
            {
                Ok(Self::Recorded)
            }
            Some(_) => Err(ReadError::UnknownFormat),
        }
    }
}

/// The first bytes of the input, and all of it.
fn peek(mut input: impl Read) -> Result<(Vec<u8>, impl Read), ReadError> {
    let mut start = Vec::new();
    input.by_ref().take(4096).read_to_end(&mut start)?;
    Ok((start.clone(), Cursor::new(start).chain(input)))
}

/// A chain that holds only what Foundry expects to find.
fn genesis() -> State {
    let mut state = State::default();
    state.install(DEPLOYER, Code::new(Bytes::from_static(DEPLOYER_CODE)));
    state
}
