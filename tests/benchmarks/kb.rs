//! Retrieval among 10,000 entries with real embeddings, beside an exact scan of the same vectors.

use std::{collections::HashMap, fs, sync::Arc, time::Instant};

use gaswise_embedder::{DEFAULT_MODEL, Embedder};
use gaswise_kb::{Embed, Error, Library, built_in, cosine, describe, parse_patterns};
use serde_json::json;

const WASTES: &str = "Repeated read,Needless copy,Double write,Redundant check,Narrow counter,\
    Unpacked field,Costly hash,External call,Unbounded loop,Checked addition,Long message,\
    Dead store,Extra cast,Public getter,Linear search,Array shift,String comparison,Mutable setting,\
    Late revert,Zero transfer,Duplicate event,Slow division,Proxy hop,Full deployment,Memory growth";
const THINGS: &str = "balance,allowance,owner,price,deadline,reward rate,voter list,Merkle proof,\
    signature,token URI,fee,nonce,reserve,whitelist,order,supply,oracle answer,role,vesting plan,bid";
const PLACES: &str = "minting,burning,transfers,swaps,staking,claims,voting,auctions,liquidation,\
    the constructor,airdrops,bridging,upgrades,withdrawals,deposits,a modifier,settlement,\
    the lottery,rebasing,flash loans";
const QUERIES: &str = concat!(
    include_str!("../../kb/embedder/tests/descriptions.tsv"),
    include_str!("../../kb/embedder/tests/held_out.tsv")
);
const TOP: usize = 3;

/// The real model, with the vectors of the benchmark's entries at hand.
struct Prepared {
    model: Embedder,
    vectors: HashMap<String, Vec<f32>>,
}

impl Embed for Prepared {
    fn model_id(&self) -> Result<String, Error> {
        self.model.model_id()
    }

    fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, Error> {
        let known: Option<_> = texts.iter().map(|text| self.vectors.get(*text).cloned()).collect();
        known.map_or_else(|| self.model.embed(texts), Ok)
    }
}

/// Embedding them takes a minute or two, so the vectors are kept between runs.
fn prepare(texts: Vec<String>) -> Prepared {
    let model = Embedder::new(DEFAULT_MODEL);
    let folder = dirs::cache_dir().unwrap().join("gaswise-tools");
    let name = format!("kb-vectors-{}-{}", model.model_id().unwrap(), texts.concat().len());
    let bytes = fs::read(folder.join(&name)).unwrap_or_else(|_| {
        let vectors = model.embed(&texts.iter().map(String::as_str).collect::<Vec<_>>()).unwrap();
        let bytes: Vec<u8> = vectors.concat().into_iter().flat_map(f32::to_le_bytes).collect();
        fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(&name), &bytes)).unwrap();
        bytes
    });
    let floats: Vec<f32> = bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
    let vectors = floats.chunks(floats.len() / texts.len()).map(Vec::from);
    Prepared { model, vectors: texts.into_iter().zip(vectors).collect() }
}

pub fn retrieval() {
    let mut entries = Vec::new();
    for waste in WASTES.split(',') {
        for thing in THINGS.split(',') {
            let entry =
                |place| json!({"name": waste, "scenario": format!("The {thing} in {place}")});
            entries.extend(PLACES.split(',').map(entry));
        }
    }
    let entries = parse_patterns(&json!(entries).to_string()).unwrap();
    let prepared =
        Arc::new(prepare(entries.iter().map(|e| describe(&e.name, &e.scenario)).collect()));
    let folder = tempfile::tempdir().unwrap();
    // No cosine is above 1, so near neighbours stay in: the hard case for an index.
    let library =
        Library { folder: folder.path().into(), embedder: prepared.clone(), redundancy: 1.0 };
    let (base, started) = (library.open().unwrap(), Instant::now());
    base.add(entries).unwrap();
    println!("{} entries, added in {:.1?}", base.list().unwrap().len(), started.elapsed());

    let (mut embedding_ms, mut index_ms, mut scan_ms) = (Vec::new(), Vec::new(), Vec::new());
    let (mut found, mut wanted) = (0, 0);
    for (_, query) in QUERIES.lines().filter_map(|line| line.split_once('\t')) {
        let vector = timed(&mut embedding_ms, || prepared.embed(&[query]).unwrap().remove(0));
        let hits = timed(&mut index_ms, || base.nearest(&vector, TOP).unwrap());
        let exact = timed(&mut scan_ms, || {
            let mut cosines: Vec<f32> =
                prepared.vectors.values().map(|v| cosine(v, &vector)).collect();
            let best = cosines.select_nth_unstable_by(TOP, |a, b| b.total_cmp(a)).0;
            best.sort_by(|a, b| b.total_cmp(a));
            best.to_vec()
        });
        // Built-in entries are always scanned, so recall counts only the places that they leave.
        let added: Vec<_> = hits.iter().filter(|hit| !built_in().contains(&hit.pattern)).collect();
        let least = exact[added.len().saturating_sub(1)] - 1e-6;
        found += added.iter().filter(|hit| hit.similarity.unwrap() >= least).count();
        wanted += added.len();
    }
    println!("recall@{TOP} {:.3} over {wanted} neighbours", found as f64 / wanted as f64);
    for (what, mut times) in
        [("index", index_ms), ("exact scan", scan_ms), ("embedding", embedding_ms)]
    {
        times.sort_by(f64::total_cmp);
        println!(
            "{what}: median {:.2} ms, slowest {:.2} ms",
            times[times.len() / 2],
            times[times.len() - 1]
        );
    }
}

fn timed<T>(times_ms: &mut Vec<f64>, work: impl FnOnce() -> T) -> T {
    let started = Instant::now();
    let result = work();
    times_ms.push(started.elapsed().as_secs_f64() * 1e3);
    result
}
