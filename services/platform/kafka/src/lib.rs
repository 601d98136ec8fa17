//! Topics in Apache Kafka, through librdkafka.
//!
//! Only the binary links it: stages and libraries know the `Bus` trait alone.

mod producer;
mod readers;
mod settings;
mod size;
mod topics;

use std::{
    collections::BTreeMap,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use backon::{BlockingRetryable, ConstantBuilder};
use gaswise_bus::{Bus, BusError, Follower, Member, Message, Positions, Shutdown};
use gaswise_schemas::Topic;
use producer::Producer;
use rdkafka::{
    Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer},
    error::{KafkaError, RDKafkaErrorCode},
};
use readers::{KafkaFollower, KafkaMember};
pub use settings::KafkaSettings;
use settings::{Role, Troubles, classify};
use topics::Layout;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// For a question that only explains a failure.
const DIAGNOSIS_TIMEOUT: Duration = Duration::from_secs(1);
/// No more often, since rdkafka leaks the id each time that it is asked for.
const CLUSTER_CHECK_EVERY: Duration = Duration::from_secs(30);
const LEADER_PAUSE: Duration = Duration::from_millis(100);
const LEADER_TRIES: usize = 30;

pub struct Kafka {
    settings: KafkaSettings,
    identity: String,
    cluster: String,
    cluster_checked: Mutex<Instant>,
    layouts: BTreeMap<Topic, Layout>,
    /// The highest end of each partition so far. Ends move back only when records are lost.
    highest: Mutex<Positions>,
    /// Headers and advice have their own connection, so they never queue behind a large report.
    urgent: Producer,
    bulk: Producer,
    /// Asks for offsets, and never joins the group that it names.
    observer: BaseConsumer<Troubles>,
}

impl Kafka {
    /// Connects, creates the missing topics, and refuses one whose settings would lose data.
    /// A publish waits out any outage, until `shutdown` is requested.
    pub fn connect(settings: &KafkaSettings, shutdown: &Shutdown) -> Result<Self, BusError> {
        let observer: BaseConsumer<Troubles> = settings.client(Role::Observer(Topic::AuditJobs))?;
        let Some(cluster) = observer.client().fetch_cluster_id(REQUEST_TIMEOUT) else {
            return Err(unreachable(settings, &observer, "no answer"));
        };
        Ok(Self {
            settings: settings.clone(),
            identity: format!("kafka-{cluster}/{}", settings.prefix),
            cluster,
            cluster_checked: Mutex::new(Instant::now()),
            layouts: topics::prepare(settings)?,
            highest: Mutex::default(),
            urgent: Producer::new(settings, shutdown)?,
            bulk: Producer::new(settings, shutdown)?,
            observer,
        })
    }

    fn partitions_of(&self, topic: Topic) -> std::ops::Range<i32> {
        0..self.layouts[&topic].partitions
    }

    fn watermarks(&self, topic: Topic, partition: i32) -> Result<(i64, i64), BusError> {
        let name = self.settings.topic_name(topic);
        let fetch = || self.observer.fetch_watermarks(&name, partition, REQUEST_TIMEOUT);
        // A partition that is new, or is moving, has no leader for a moment. That is no outage.
        let leaderless = |error: &KafkaError| {
            use RDKafkaErrorCode::{
                LeaderNotAvailable, NotLeaderForPartition, UnknownTopicOrPartition,
            };
            matches!(
                error.rdkafka_error_code(),
                Some(NotLeaderForPartition | LeaderNotAvailable | UnknownTopicOrPartition)
            )
        };
        let pauses = ConstantBuilder::new().with_delay(LEADER_PAUSE).with_max_times(LEADER_TRIES);
        let highest = || self.highest.lock().unwrap_or_else(PoisonError::into_inner);
        let reached = highest().get(topic, partition).unwrap_or(0);
        let (low, high) = fetch.retry(pauses).when(leaderless).call().map_err(|error| {
            self.find_loss().unwrap_or_else(|| unreachable(&self.settings, &self.observer, error))
        })?;
        if high < reached {
            return Err(self.lost(&format!("{name} ends at {high}, and had reached {reached}")));
        }
        let mut highest = highest();
        if highest.get(topic, partition) < Some(high) {
            highest.set(topic, partition, high);
        }
        Ok((low, high))
    }

    /// Asks whether the topics are still those that this process started with.
    fn find_loss(&self) -> Option<BusError> {
        let metadata = self.observer.fetch_metadata(None, DIAGNOSIS_TIMEOUT).ok()?;
        let existing = topics::partition_counts(&metadata, &self.settings);
        let missing = Topic::ALL.into_iter().find(|topic| !existing.contains_key(topic));
        self.other_cluster()
            .or_else(|| Some(self.lost(&format!("{} is gone", self.settings.topic_name(missing?)))))
    }

    fn other_cluster(&self) -> Option<BusError> {
        let now = self.observer.client().fetch_cluster_id(Duration::ZERO)?;
        let before = &self.cluster;
        (now != *before).then(|| self.lost(&format!("its cluster id was {before}, and is {now}")))
    }

    fn lost(&self, sign: &str) -> BusError {
        BusError::Refused(format!(
            "Kafka at {} was wiped, or has lost records: {sign}. Delete the stages' folders, but not the relay's, and start again: that creates the topics",
            self.settings.hosts
        ))
    }
}

/// Prefers what the connection said of itself, such as a refused login, to a bare time-out.
fn unreachable(
    settings: &KafkaSettings,
    client: &BaseConsumer<Troubles>,
    error: impl ToString,
) -> BusError {
    while client.poll(Duration::from_millis(10)).is_some() {}
    let cause = client.context().take().unwrap_or_else(|| error.to_string());
    BusError::Unavailable(format!("cannot reach Kafka at {}: {cause}", settings.hosts))
}

impl Bus for Kafka {
    fn identity(&self) -> &str {
        &self.identity
    }

    fn check_size(&self, message: &Message) -> Result<(), BusError> {
        message.check_size()?;
        self.layouts[&message.topic].size_limit.check(message)
    }

    fn publish(&self, messages: &[Message]) -> Result<(), BusError> {
        messages.iter().try_for_each(|message| self.check_size(message))?;
        let urgent =
            messages.iter().all(|message| matches!(message.topic, Topic::Blocks | Topic::Advice));
        let producer = if urgent { &self.urgent } else { &self.bulk };
        producer.send(messages).map_err(|error| self.find_loss().unwrap_or(error))
    }

    fn ends(&self, topics: &[Topic]) -> Result<Positions, BusError> {
        let mut checked = self.cluster_checked.lock().unwrap_or_else(PoisonError::into_inner);
        if checked.elapsed() > CLUSTER_CHECK_EVERY {
            self.other_cluster().map_or(Ok(()), Err)?;
            *checked = Instant::now();
        }
        drop(checked);
        let mut ends = Positions::default();
        for &topic in topics {
            for partition in self.partitions_of(topic) {
                let (low, high) = self.watermarks(topic, partition)?;
                if high > low {
                    ends.set(topic, partition, high);
                }
            }
        }
        Ok(ends)
    }

    fn follow(&self, topics: &[Topic], from: &Positions) -> Result<Box<dyn Follower>, BusError> {
        let mut assignment = TopicPartitionList::new();
        for &topic in topics {
            for partition in self.partitions_of(topic) {
                let (name, next) = (self.settings.topic_name(topic), from.get(topic, partition));
                if let Some(next) = next
                    && next > self.watermarks(topic, partition)?.1
                {
                    return Err(
                        self.lost(&format!("{name} ends before {next}, where it was read to"))
                    );
                }
                let offset = next.map_or(Offset::Beginning, Offset::Offset);
                assignment.add_partition_offset(&name, partition, offset).map_err(classify)?;
            }
        }
        Ok(Box::new(KafkaFollower::new(&self.settings, &assignment)?))
    }

    fn share(&self, topic: Topic) -> Result<Box<dyn Member>, BusError> {
        Ok(Box::new(KafkaMember::new(&self.settings, topic)?))
    }

    fn backlog(&self, topic: Topic) -> Result<u64, BusError> {
        let mut wanted = TopicPartitionList::new();
        wanted.add_partition_range(
            &self.settings.topic_name(topic),
            0,
            self.layouts[&topic].partitions - 1,
        );
        let mut backlog = 0;
        for entry in
            self.observer.committed_offsets(wanted, REQUEST_TIMEOUT).map_err(classify)?.elements()
        {
            let (low, high) = self.watermarks(topic, entry.partition())?;
            let finished = entry.offset().to_raw().unwrap_or(0).max(low);
            backlog += (high - finished).max(0) as u64;
        }
        Ok(backlog)
    }
}
