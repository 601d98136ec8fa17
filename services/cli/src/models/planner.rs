//! The language-model planner's part in `backtest`.

use anyhow::Context;
use gaswise_llm::Chat;
use gaswise_planner::Planner;
use gaswise_timing::backtest::{Report, Study};
use indicatif::{ProgressBar, ProgressStyle};

use super::ChatOptions;

#[derive(clap::Args)]
pub struct PlannerOptions {
    #[command(flatten)]
    chat: ChatOptions,
    /// How many requests the planner decides, under each of six prompts
    #[arg(long, value_name = "REQUESTS", default_value_t = 100, value_parser = clap::value_parser!(u32).range(2..=100_000))]
    llm_sample: u32,
    /// How many questions are with the model at once
    #[arg(long, value_name = "COUNT", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=256))]
    llm_concurrency: u16,
}

impl PlannerOptions {
    /// Adds the planner's policies to the report, if a model is set.
    pub fn extend(&self, study: &Study, report: &mut Report) -> anyhow::Result<()> {
        let Some(model) = self.chat.reasoner()? else {
            self.chat.warn_if_unused("--llm-reasoner");
            return Ok(());
        };
        let chat = Chat::new(model, self.chat.settings())?;
        let style = ProgressStyle::with_template("planner {wide_bar} {pos}/{len}, {eta} left")?;
        let bar = ProgressBar::no_length().with_style(style);
        let progress = |done, total| {
            bar.set_length(total as u64);
            bar.set_position(done as u64);
        };
        let (sample, concurrency) = (self.llm_sample as usize, self.llm_concurrency.into());
        let outcome =
            Planner { chat: &chat, sample, concurrency, progress: &progress }.extend(study, report);
        bar.finish_and_clear();
        outcome.with_context(|| format!("the planner was left out, since {} failed", chat.name()))
    }
}
