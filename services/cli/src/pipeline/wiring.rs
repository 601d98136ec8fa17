//! Opens each stage's store and starts its threads.

use std::{
    collections::BTreeSet,
    net::{SocketAddr, TcpListener},
    num::NonZeroU64,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::Context as _;
use gaswise_advisor::{Advisor, AdvisorOptions};
use gaswise_auditor::{Auditor, ChildSettings, Consultant, Ledger, Supervisor};
use gaswise_bus::{Context, Health, Shutdown, Stage, StageError, follow, share};
use gaswise_chain::Node;
use gaswise_engine::Models;
use gaswise_explorer::Explorers;
use gaswise_gateway::Gateway;
use gaswise_kb::Library;
use gaswise_listener::{
    CursorStore, DeploymentScanner, Discovery, HeadOptions, ScanOptions, backfill, follow_heads,
    replay, watch_for_second_listener,
};
use gaswise_reasoner::Variant;
use gaswise_resolver::{Resolver, ResolverOptions};
use gaswise_store::Store;
use tracing::level_filters::LevelFilter;

use super::{
    PipelineOptions, StageName,
    options::{DEFAULT_LISTEN, Deployments},
    relay::RunningRelay,
    source::Source,
    threads::Threads,
};

/// Within the data folder.
pub const SCANNER_FOLDER: &str = "listener/deployments";
const POLL: Duration = Duration::from_secs(1);
const LOOPBACK_POLL: Duration = Duration::from_millis(50);
/// Asking for the head may take this share of a daily budget.
const POLLING_SHARE: f64 = 0.3;

/// The running stages of this process.
pub struct Pipeline {
    pub gateway: Gateway,
    /// Where the HTTP server listens, if there is one.
    pub address: Option<SocketAddr>,
    options: PipelineOptions,
    health: Health,
    shutdown: Shutdown,
    threads: Threads,
    /// Absent only if a stop came before the bus was reached.
    context: Option<Context>,
    readers: BTreeSet<&'static str>,
    /// The listener has published all that it was asked to.
    fed: Arc<AtomicBool>,
}

impl Pipeline {
    /// Returns once every stage runs. It waits for a broker or node that is down.
    pub fn start(options: PipelineOptions) -> anyhow::Result<Self> {
        let (health, shutdown) = (Health::default(), Shutdown::default());
        let serves_api = options.runs(StageName::Gateway);
        let model = &options.models.library.embedding_model;
        let shares_base =
            options.bus.kafka.is_some() && (serves_api || options.runs(StageName::Auditor));
        anyhow::ensure!(
            !(shares_base && gaswise_embedder::is_unpinned(model)),
            "with --kafka, give --embedding-model {model}@COMMIT, so that every process indexes with the same weights"
        );
        anyhow::ensure!(
            !(options.runs_relay() && options.rpc_url.is_empty()),
            "--relay needs --rpc-url, the node that it sends to"
        );
        if options.relay.relay && !serves_api {
            tracing::warn!("--relay has no effect here: the relay runs in the gateway's process");
        }
        let address = options.address();
        let gateway = Gateway::new(
            address.unwrap_or(DEFAULT_LISTEN),
            options.http.access(),
            serves_api,
            health.clone(),
            shutdown.clone(),
        );
        let gateway = gateway.map_err(anyhow::Error::msg)?;
        let (explorers, source) = (options.explorers.explorers()?, Source::open(&options)?);
        let threads = Threads::new(&shutdown)?;
        let (context, readers, fed) = Default::default();
        let mut pipeline =
            Self { gateway, address, options, health, shutdown, threads, context, readers, fed };
        match pipeline.start_stages(source, explorers) {
            Err(error) if !matches!(error.downcast_ref(), Some(StageError::Stopping)) => {
                pipeline.stop().and(Err(error))
            }
            _ => Ok(pipeline),
        }
    }

    /// Waits until a stop is requested, or `done` says so. Tells whether it was `done`.
    pub fn wait_until(&self, mut done: impl FnMut() -> bool) -> bool {
        while !self.shutdown.sleep(Duration::from_millis(50)) {
            if done() {
                return true;
            }
        }
        false
    }

    /// Whether all input has passed through every stage of this process.
    pub fn is_done(&self) -> bool {
        self.fed.load(Ordering::Acquire)
            && self.context.as_ref().is_some_and(|context| context.settled(self.readers.len()))
    }

    /// Gives the fault that stopped the pipeline, if one did.
    pub fn stop(&self) -> anyhow::Result<()> {
        self.threads.stop()
    }

    fn start_stages(&mut self, source: Source, explorers: Explorers) -> anyhow::Result<()> {
        // A folder in use is the better message than the port that its holder has too. But while
        // a broker is awaited, probes must be answered.
        let connect =
            |pipeline: &Self| pipeline.options.bus.connect(&pipeline.health, &pipeline.shutdown);
        let embedded = self.options.bus.kafka.is_none().then(|| connect(self)).transpose()?;
        let relay = self.options.runs_relay().then(|| self.start_relay(&source)).transpose()?;
        self.serve()?;
        let context = embedded.map_or_else(|| connect(self), Ok)?;
        self.context = Some(context.clone());
        let watched = context.clone();
        self.threads.spawn("bus", move || watched.watch());
        relay.iter().for_each(|relay| relay.join(&context, &self.threads));

        if self.options.runs(StageName::Gateway) {
            for (store, view) in self.gateway.open_views(
                &self.folder("gateway"),
                &context,
                self.options.http.max_queued_audits,
                self.library(),
            )? {
                self.follow(&context, store, view)?;
            }
        }
        if self.options.runs(StageName::Auditor) {
            self.start_auditors(&context)?;
        }
        self.fed.store(!self.options.runs(StageName::Listener), Ordering::Release);
        if [StageName::Listener, StageName::Advisor, StageName::Resolver]
            .iter()
            .any(|stage| self.options.runs(*stage))
        {
            let chain_id = source.chain_id(self.options.chain_id, &context)?;
            self.start_chain_stages(&context, chain_id, source, explorers)?;
        }
        Ok(())
    }

    fn start_relay(&self, source: &Source) -> anyhow::Result<RunningRelay> {
        // The listener's client, if there is one, so that they share a rate and a budget.
        let node = match source {
            Source::Node(node) => node.clone(),
            _ => self.options.node()?,
        };
        let (folder, process) = (self.folder("relay"), (&self.health, &self.shutdown));
        let relay =
            RunningRelay::start(&folder, node, &self.options.relay, process, &self.threads)?;
        self.gateway.attach(Box::new(relay.clone()));
        Ok(relay)
    }

    fn serve(&mut self) -> anyhow::Result<()> {
        let Some(address) = self.address else { return Ok(()) };
        let listener = TcpListener::bind(address)
            .with_context(|| format!("cannot listen on {address} (see --listen)"))?;
        self.address = Some(listener.local_addr()?);
        tracing::info!("serving on http://{}", listener.local_addr()?);
        let gateway = self.gateway.clone();
        self.threads.spawn("gateway", move || {
            gateway.serve(listener).map_err(|cause| StageError::Fatal(cause.to_string()))
        });
        Ok(())
    }

    fn start_auditors(&mut self, context: &Context) -> anyhow::Result<()> {
        let (store, ledger) = Ledger::open(&self.folder("auditor"))?;
        self.follow(context, store, Box::new(ledger.clone()))?;
        let audits = &self.options.audits;
        let Library { folder, redundancy, .. } = self.library();
        let settings = ChildSettings {
            threads: audits.audit_threads.map_or(0, usize::from),
            budget: audits.audit_timeout * 4 / 5,
            solc: self.options.compilers.config(),
            z3: self.options.compilers.z3(),
            kb_folder: folder.into(),
            embedding_model: self.options.models.library.embedding_model.clone(),
            redundancy,
            log: LevelFilter::current().to_string(),
        };
        let consultant = self.options.models.settings(Variant::Full)?.map(|settings| Consultant {
            models: Models { settings, library: self.library() },
            bus: context.bus.clone(),
            tokens_per_day: self.options.llm_tokens_per_day,
            learn_from_users: self.options.learn_from_pasted,
        });
        let supervisor = Supervisor {
            program: std::env::current_exe()
                .context("cannot find gaswise's own program, which runs each audit")?,
            arguments: vec!["audit-job".into()],
            settings,
            timeout: audits.audit_timeout,
            memory_mb: audits.audit_memory_mb,
        };
        for _ in 0..audits.audit_workers {
            let mut auditor = Auditor {
                bus: context.bus.clone(),
                ledger: ledger.clone(),
                supervisor: supervisor.clone(),
                consultant: consultant.clone(),
                shutdown: self.shutdown.clone(),
            };
            let context = context.clone();
            self.threads.spawn("auditor", move || share(&context, &mut auditor));
        }
        self.readers.insert("auditor");
        Ok(())
    }

    fn start_chain_stages(
        &mut self,
        context: &Context,
        chain_id: u64,
        source: Source,
        explorers: Explorers,
    ) -> Result<(), StageError> {
        if self.options.runs(StageName::Advisor) {
            let flags = &self.options.advisor;
            let options = AdvisorOptions {
                tip_wei: flags.tip_gwei,
                margin_blocks: flags.margin_blocks,
                decide_every_block: flags.decide_every_block,
                ..AdvisorOptions::new(chain_id)
            };
            let (store, advisor) = Advisor::open(&self.folder("advisor"), options)?;
            self.follow(context, store, Box::new(advisor))?;
        }
        if self.options.runs(StageName::Resolver) {
            let audits = &self.options.audits;
            let options = ResolverOptions {
                chain_id,
                source_retries: audits.source_retries.clone(),
                audit_window: audits.audit_window,
            };
            let (store, resolver) =
                Resolver::open(&self.folder("resolver"), options, explorers, self.health.clone())?;
            self.follow(context, store, Box::new(resolver))?;
        }
        let open_cursor = || CursorStore::open(&self.folder("listener/cursor"), chain_id);
        match source {
            Source::Topic => Ok(()),
            Source::Node(node) => self.start_listener(context, chain_id, open_cursor()?, node),
            Source::File { rows, .. } => {
                let (context, cursor, fed) = (context.clone(), open_cursor()?, self.fed.clone());
                self.threads.spawn("listener", move || {
                    replay(&context, &cursor, &rows).map(|()| fed.store(true, Ordering::Release))
                });
                Ok(())
            }
        }
    }

    fn start_listener(
        &mut self,
        context: &Context,
        chain_id: u64,
        cursor: CursorStore,
        node: Node,
    ) -> Result<(), StageError> {
        cursor.restore_spent(&node)?;
        let discovery = match self.options.listener.deployments {
            Deployments::Off => None,
            Deployments::Receipts => Some(Discovery::Receipts),
            Deployments::Traces => Some(Discovery::Traces),
        };
        if let Some(discovery) = discovery {
            let options = ScanOptions {
                discovery,
                watch: self.options.listener.watch.iter().copied().collect(),
                sample_after: NonZeroU64::new(self.options.listener.sample_after),
            };
            let folder = self.folder(SCANNER_FOLDER);
            let (store, scanner) =
                DeploymentScanner::open(&folder, chain_id, &node, options, self.health.clone())?;
            self.follow(context, store, Box::new(scanner))?;
        }

        let flags = &self.options.listener;
        let affordable = flags
            .rpc_daily_budget
            .map(|calls| Duration::from_secs_f64(86_400.0 / POLLING_SHARE / calls.get() as f64));
        let usual = if node.is_loopback() { LOOPBACK_POLL } else { POLL };
        let options = HeadOptions {
            from_block: flags.from_block,
            max_backfill: flags.max_backfill,
            poll_interval: flags.poll_interval.unwrap_or(usual.max(affordable.unwrap_or_default())),
            stop_at_head: self.options.exit_when_done,
        };

        // The embedded log admits only one process.
        if self.options.bus.kafka.is_some() {
            let (context, cursor) = (context.clone(), cursor.clone());
            self.threads.spawn("listener", move || watch_for_second_listener(&context, &cursor));
        }
        let [for_keeper, for_history, for_heads] =
            [(); 3].map(|()| (context.clone(), cursor.clone(), node.clone()));
        self.threads.spawn("listener", move || for_keeper.1.keep(&for_keeper.0, &for_keeper.2));
        let (threads, fed, history_blocks) =
            (self.threads.clone(), self.fed.clone(), self.options.history_blocks());
        let start_history = move || {
            let (context, cursor, node) = for_history;
            threads.spawn("history", move || {
                backfill(&context, &cursor, &node.background(), history_blocks)
                    .map(|()| fed.store(true, Ordering::Release))
            });
        };
        self.threads.spawn("listener", move || {
            follow_heads(&for_heads.0, &for_heads.1, &for_heads.2, options, start_history)
        });
        Ok(())
    }

    fn follow(
        &mut self,
        context: &Context,
        store: Store,
        mut stage: Box<dyn Stage + Send>,
    ) -> Result<(), StageError> {
        context.claim(&store)?;
        self.readers.insert(stage.name());
        let context = context.clone();
        self.threads.spawn(stage.name(), move || follow(&context, &store, &mut *stage));
        Ok(())
    }

    /// This process's view of the `patterns` topic, which its gateway and auditors share.
    fn library(&self) -> Library {
        self.options.models.library.at(self.folder("kb"))
    }

    fn folder(&self, stage: &str) -> PathBuf {
        self.options.bus.data_dir.join(stage)
    }
}
