//! `gaswise dead-letters`: shows the inputs that stages refused, and sends them again.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context as _, bail, ensure};
use gaswise_bus::{Context, Health, Shutdown, list_dead_letters, original_message};
use gaswise_render::printable;
use serde_json::json;

use crate::{
    Exit,
    auditing::{TextOrJson, json, print},
    pipeline::BusOptions,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    bus: BusOptions,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Lists them, oldest first. JSON holds each input too
    List {
        #[arg(long, value_enum, default_value = "text")]
        format: TextOrJson,
    },
    /// Puts their inputs back on the topics that they came from
    Resend {
        /// The numbers that `list` shows
        #[arg(required_unless_present = "all", conflicts_with = "all")]
        ids: Vec<i64>,
        /// Every letter
        #[arg(long)]
        all: bool,
    },
}

impl Args {
    pub fn run(self) -> anyhow::Result<Exit> {
        let folder = &self.bus.data_dir;
        ensure!(
            self.bus.kafka.is_some() || folder.join("log").is_dir(),
            "there is no log in {}; give --data-dir or --kafka",
            folder.display()
        );
        let shutdown = Shutdown::default();
        let context = Context::new(self.bus.open(&shutdown)?, Health::default(), shutdown);
        let mut letters = BTreeMap::new();
        list_dead_letters(&context, |id, letter| drop(letters.insert(id, letter)))?;
        match self.action {
            Action::List { format: TextOrJson::Json } => {
                let numbered = letters.iter().map(|(id, letter)| {
                    let mut entry = json!(letter);
                    entry["id"] = json!(id);
                    entry
                });
                print(&json(&numbered.collect::<Vec<_>>())?)?;
            }
            Action::List { format: TextOrJson::Text } => {
                for (id, letter) in &letters {
                    let place =
                        format!("`{}` record {}/{}", letter.topic, letter.partition, letter.offset);
                    print(
                        &(printable(&format!(
                            "{id}: {} refused {place}: {}",
                            letter.stage, letter.cause
                        )) + "\n"),
                    )?;
                }
                eprintln!("{} dead letters", letters.len());
            }
            Action::Resend { ids, all } => {
                // Several stages may have refused one input, or one stage several times.
                let (mut messages, mut seen) = (Vec::new(), BTreeSet::new());
                for id in if all { letters.keys().copied().collect() } else { ids } {
                    let letter = letters
                        .get(&id)
                        .with_context(|| format!("there is no dead letter {id}"))?;
                    match original_message(letter) {
                        Some(message) => messages.extend(
                            seen.insert((letter.topic, &letter.key, &letter.input))
                                .then_some(message),
                        ),
                        None if all => tracing::warn!(
                            "letter {id} holds only a part of its input, and is left out"
                        ),
                        None => bail!("letter {id} holds only a part of its input"),
                    }
                }
                context.publish(&messages)?;
                print(&format!("sent {} records again\n", messages.len()))?;
            }
        }
        Ok(Exit::Success)
    }
}
