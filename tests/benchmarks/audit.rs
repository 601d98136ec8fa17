//! A verified audit against one build of the same contract, by the same compiler, in CPU time.

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use gaswise_compiler::{LoadOptions, Project, Solc, SolcConfig, SolcSource};
use gaswise_schemas::report::{Report, Status};
use gaswise_solidity::Selection;
use gaswise_testkit::{anonymous_rss_mb, shared, solidity::project};

/// The shared mainnet contracts whose audits build most.
const SLOWEST: [&str; 5] = [
    "0x1eb73fee2090fb1c20105d5ba887e3c3ba14a17e",
    "0x28472a58a490c5e09a238847f66a68a47cc76f0f",
    "0x524cab2ec69124574082676e6f654a18df49a048",
    "0xbbbb2d4d765c1e455e4896a64ba3883e914abbbb",
    "0xed5af388653567af2f388e6224dc7c4b3241c544",
];

/// One run of a command, with all the processes that it starts.
pub struct Cost {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mb: f64,
    pub stdout: String,
    pub stderr: String,
}

pub fn cost(command: &mut Command) -> Cost {
    let logs = project(&[]);
    let log = |name: &str| fs::File::create(logs.path().join(name)).unwrap();
    let (started, cpu_before) = (Instant::now(), children_cpu_seconds());
    let mut child =
        command.stdin(Stdio::null()).stdout(log("out")).stderr(log("err")).spawn().unwrap();
    let mut peak_mb: f64 = 0.0;
    while child.try_wait().unwrap().is_none() {
        peak_mb = peak_mb.max(family_mb(child.id()));
        std::thread::sleep(Duration::from_millis(50));
    }
    let [stdout, stderr] =
        ["out", "err"].map(|name| fs::read_to_string(logs.path().join(name)).unwrap());
    assert!(child.wait().unwrap().success(), "{command:?}: {stderr}");
    let (seconds, cpu_seconds) =
        (started.elapsed().as_secs_f64(), children_cpu_seconds() - cpu_before);
    Cost { seconds, cpu_seconds, peak_mb, stdout, stderr }
}

fn children_cpu_seconds() -> f64 {
    let stat = fs::read_to_string("/proc/self/stat").unwrap();
    let cutime_and_cstime = stat.rsplit(") ").next().unwrap().split(' ').skip(13).take(2);
    cutime_and_cstime.map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
}

fn family_mb(process: u32) -> f64 {
    // Each process and its parent. Not every kernel lists a process's children.
    let parent_of = |entry: fs::DirEntry| {
        let stat = fs::read_to_string(entry.path().join("stat")).ok()?;
        let parent: u32 = stat.rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()?;
        Some((entry.file_name().to_str()?.parse::<u32>().ok()?, parent))
    };
    let mut family = vec![process];
    let mut all: Vec<_> = fs::read_dir("/proc").unwrap().flatten().filter_map(parent_of).collect();
    while let Some(index) = all.iter().position(|(_, parent)| family.contains(parent)) {
        family.push(all.swap_remove(index).0);
    }
    family.into_iter().filter_map(anonymous_rss_mb).sum()
}

pub fn audit(target: &Path, cache: &Path, options: &[&str]) -> Cost {
    let mut command = crate::gaswise();
    cost(
        command
            .arg("audit")
            .arg(target)
            .arg("--format=json")
            .arg("--cache-dir")
            .arg(cache)
            .args(options),
    )
}

/// The deployed contract's name and file.
fn main_contract(project: &Project) -> (&str, &String) {
    let name = project.deployment.target.as_ref().unwrap().rsplit(':').next().unwrap();
    let declares = |text: &str| text.contains(&format!("contract {name} "));
    (name, project.files.iter().find(|(_, file)| declares(&file.text)).unwrap().0)
}

/// From a cold start, for the deployed contract's bytecode alone.
fn one_build_cpu_seconds(source: &Project) -> f64 {
    let ((name, file), cache) = (main_contract(source), project(&[]));
    let config = SolcConfig {
        source: SolcSource::Npm,
        cache_dir: cache.path().into(),
        ..SolcConfig::from_env()
    };
    let selection = Selection::default().with(file, name, &["evm.bytecode.object"]);
    let (unit, before) = (&source.units[0], children_cpu_seconds());
    // The compiler is dropped at once, since only a process that has ended counts.
    Solc::new(config).compile(&unit.version, &source.input(unit, [file], selection)).unwrap();
    children_cpu_seconds() - before
}

/// Rewrites an explorer's answer, with `added` at the start of the deployed contract's body.
fn add_to_contract(answer: &Path, name: &str, added: &str) {
    let mut text = fs::read_to_string(answer).unwrap();
    let header = text.find(&format!("contract {name} ")).unwrap();
    let body = header + text[header..].find('{').unwrap();
    text.insert_str(body + 1, added);
    fs::write(answer, text).unwrap();
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

/// `GASWISE_BENCH_CONTRACT` names the start of one address, to run only that contract.
pub fn against_compiles() {
    let Some(mainnet) = shared("data/contracts") else { return };
    let only = std::env::var("GASWISE_BENCH_CONTRACT").unwrap_or_default();
    let (mut rows, mut peak_mb) = (Vec::new(), 0.0_f64);
    println!("CPU seconds, and then the re-runs' shares of the audit");
    println!("contract   edits verified  build  audit  +patch    MB  unchanged comment  code");
    for address in SLOWEST.into_iter().filter(|address| address.starts_with(&only)) {
        let (folder, cache) = (project(&[]), project(&[]));
        let target = folder.path().join("answer.json");
        fs::write(&target, fs::read(mainnet.join(format!("{address}.json"))).unwrap()).unwrap();
        // Installs the compiler, which is not timed.
        audit(&target, project(&[]).path(), &["--no-verify"]);
        let source = Project::load(&target, &LoadOptions::default()).unwrap();
        let (build, name) = (one_build_cpu_seconds(&source), main_contract(&source).0);

        let findings = || {
            let mut command = crate::gaswise();
            cost(
                command
                    .arg("audit")
                    .arg(&target)
                    .arg("--cache-dir")
                    .arg(cache.path())
                    .arg("--no-proof"),
            )
        };
        let (cold, unchanged) = (findings(), findings());
        assert!(unchanged.stderr.contains("solc ran 0 times") && unchanged.stdout == cold.stdout);
        // It goes on from the findings, so the two add up to one run from an empty cache.
        let patch = audit(&target, cache.path(), &["--no-proof"]);
        let [comment, code] =
            [" /* Reviewed. */", " function ping() external pure {}"].map(|added| {
                add_to_contract(&target, name, added);
                findings()
            });

        let report: Report = serde_json::from_str(&patch.stdout).unwrap();
        let edits = report.findings.len() + report.summary.below_min_saving;
        let verified = report.findings.iter().filter(|one| one.status == Status::Verified).count();
        let (first, whole) = (cold.cpu_seconds, cold.cpu_seconds + patch.cpu_seconds);
        let [unchanged, comment, code] =
            [unchanged, comment, code].map(|run| run.cpu_seconds / first);
        let mb = cold.peak_mb.max(patch.peak_mb);
        println!(
            "{address:10.10} {edits:5} {verified:8} {build:6.1} {first:6.1} {whole:7.1} {mb:5.0} \
             {unchanged:10.2} {comment:7.2} {code:5.2}"
        );
        rows.push([first / build, whole / build, unchanged, comment, code]);
        peak_mb = peak_mb.max(mb);
    }
    let [first, whole, unchanged, comment, code] =
        [0, 1, 2, 3, 4].map(|column| median(rows.iter().map(|row| row[column]).collect()));
    println!(
        "median: {first:.1} builds (target: 8 or less), {whole:.1} with the patch; peak {peak_mb:.0} MB \
         (target: under 2,000)\nre-runs (target: 0.25 or less): {unchanged:.2} unchanged, \
         {comment:.2} after a new comment, {code:.2} after a new function"
    );
}
