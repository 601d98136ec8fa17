//! `gaswise dead-letters`: shows the inputs that stages refused, and sends them again.

use std::collections::BTreeMap;

use anyhow::{Context as _, ensure};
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
                // Several stages may have refused one record, and all of them get it again.
                let mut messages = BTreeMap::new();
                for id in if all { letters.keys().copied().collect() } else { ids } {
                    let letter = letters
                        .get(&id)
                        .with_context(|| format!("there is no dead letter {id}"))?;
                    let message = original_message(letter)
                        .with_context(|| format!("letter {id} holds only a part of its input"))?;
                    messages.insert((letter.topic, letter.partition, letter.offset), message);
                }
                context.publish(&messages.values().cloned().collect::<Vec<_>>())?;
                print(&format!("sent {} records again\n", messages.len()))?;
            }
        }
        Ok(Exit::Success)
    }
}
