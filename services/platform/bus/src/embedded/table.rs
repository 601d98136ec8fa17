//! One topic of the embedded log, as it lies in LMDB.
//!
//! An entry is the time in Unix milliseconds (8 bytes), the key's length (2), whether the value is
//! compressed with zstd (1), the key and the value. Numbers are big-endian.

use gaswise_schemas::{Topic, topic::Retention};
use gaswise_store::{
    Database, Number, RoTxn, RwTxn, Store,
    heed::{
        PutFlags,
        types::{Bytes, DecodeIgnore, Str},
    },
};

use crate::{BusError, Message, Record};

const COMPRESS_FROM_BYTES: usize = 1024;
/// Expired records that one append deletes beyond its own count, so that none takes long.
const EXTRA_EXPIRIES: u64 = 64;

pub struct TopicTable {
    topic: Topic,
    /// The newest entry is never deleted, so it gives the topic's end.
    entries: Database<Number, Bytes>,
    /// `TOPIC/KEY` to the offset of its newest entry, on compacted topics.
    newest: Database<Str, Number>,
    /// Topic to the offset below which its group has finished everything.
    finished: Database<Str, Number>,
}

impl TopicTable {
    pub fn open(store: &Store, topic: Topic) -> Result<Self, BusError> {
        let entries = store.table(topic.name())?;
        Ok(Self {
            topic,
            entries,
            newest: store.table("newest")?,
            finished: store.table("finished")?,
        })
    }

    pub fn end(&self, txn: &RoTxn) -> Result<u64, BusError> {
        Ok(self
            .entries
            .remap_data_type::<DecodeIgnore>()
            .last(txn)?
            .map_or(0, |(offset, ())| offset + 1))
    }

    pub fn append<'a>(
        &self,
        txn: &mut RwTxn,
        entries: impl Iterator<Item = (&'a str, &'a [u8])>,
        now_ms: u64,
    ) -> Result<(), BusError> {
        let start = self.end(txn)?;
        let mut added = 0;
        for (offset, (key, entry)) in (start..).zip(entries) {
            self.entries.put_with_flags(txn, PutFlags::APPEND, &offset, entry)?;
            added += 1;
            if self.topic.retention() == Retention::Compacted {
                let key = format!("{}/{key}", self.topic);
                if let Some(older) = self.newest.get(txn, &key)? {
                    self.entries.delete(txn, &older)?;
                }
                self.newest.put(txn, &key, &offset)?;
            }
        }
        match self.topic.retention() {
            Retention::For(time) if added > 0 => self.expire(
                txn,
                now_ms.saturating_sub(time.as_millis() as u64),
                added + EXTRA_EXPIRIES,
            ),
            _ => Ok(()),
        }
    }

    fn expire(&self, txn: &mut RwTxn, before_ms: u64, most: u64) -> Result<(), BusError> {
        for _ in 0..most {
            let Some((offset, entry)) = self.entries.first(txn)? else { break };
            if entry.first_chunk().is_none_or(|time| u64::from_be_bytes(*time) >= before_ms) {
                break;
            }
            self.entries.delete(txn, &offset)?;
        }
        Ok(())
    }

    /// The records from `offset` on.
    pub fn read<'t>(
        &self,
        txn: &'t RoTxn,
        offset: u64,
    ) -> Result<impl Iterator<Item = Result<Record, BusError>> + use<'t>, BusError> {
        let topic = self.topic;
        Ok(self.entries.range(txn, &(offset..))?.map(move |entry| {
            let (offset, entry) = entry?;
            let damaged =
                || BusError::Refused(format!("record {offset} of `{topic}` is damaged on disk"));
            let (key, value) = decode(entry).ok_or_else(damaged)?;
            Ok(Record { topic, partition: 0, offset: offset as i64, key, value })
        }))
    }

    pub fn first_unfinished(&self, txn: &RoTxn) -> Result<u64, BusError> {
        let finished = self.finished.get(txn, self.topic.name())?.unwrap_or(0);
        let kept = self.entries.remap_data_type::<DecodeIgnore>().first(txn)?;
        Ok(finished.max(kept.map_or(0, |(offset, ())| offset)))
    }

    pub fn finish_below(&self, txn: &mut RwTxn, offset: u64) -> Result<(), BusError> {
        Ok(self.finished.put(txn, self.topic.name(), &offset)?)
    }
}

pub fn encode(message: &Message, now_ms: u64) -> Result<Vec<u8>, BusError> {
    message.check_size()?;
    let Message { key, value, .. } = message;
    let packed =
        (value.len() >= COMPRESS_FROM_BYTES).then(|| zstd::bulk::compress(value, 1).ok()).flatten();
    let (time, key_length) = (now_ms.to_be_bytes(), (key.len() as u16).to_be_bytes());
    let flag = [u8::from(packed.is_some())];
    Ok([&time[..], &key_length, &flag, key.as_bytes(), packed.as_ref().unwrap_or(value)].concat())
}

fn decode(entry: &[u8]) -> Option<(String, Vec<u8>)> {
    let (&[.., high, low, packed], rest) = entry.split_first_chunk::<11>()?;
    let (key, value) = rest.split_at_checked(u16::from_be_bytes([high, low]).into())?;
    let value = if packed == 1 { zstd::decode_all(value).ok()? } else { value.to_vec() };
    Some((str::from_utf8(key).ok()?.into(), value))
}
