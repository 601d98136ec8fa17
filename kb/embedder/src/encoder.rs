//! Tokens, BERT, pooling and normalising, as sentence-transformers does them.

use std::{fs, path::Path};

use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::{BertModel, Config};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokenizers::{Tokenizer, TruncationParams};

pub(crate) const CONFIG: &str = "config.json";
pub(crate) const TOKENIZER: &str = "tokenizer.json";
pub(crate) const WEIGHTS: &str = "model.safetensors";
pub(crate) const LENGTH: &str = "sentence_bert_config.json";
pub(crate) const POOLING: &str = "1_Pooling/config.json";
/// The most texts in one pass.
const BATCH: usize = 32;

type Failure = Box<dyn std::error::Error + Send + Sync>;

pub(crate) struct Encoder {
    /// A hash of the model's files.
    pub id: String,
    tokenizer: Tokenizer,
    bert: BertModel,
    first_token_pooling: bool,
}

impl Encoder {
    pub fn load(folder: &Path) -> Result<Self, Failure> {
        let mut hash = Sha256::new();
        let mut read = |name: &str| {
            let bytes = fs::read(folder.join(name)).map_err(|error| format!("{name}: {error}"))?;
            hash.update(&bytes);
            Ok::<_, String>(bytes)
        };
        let config: Config = serde_json::from_slice(&read(CONFIG)?)
            .map_err(|error| format!("{CONFIG} does not describe a BERT model: {error}"))?;
        if config.model_type.as_deref().is_some_and(|kind| kind != "bert") {
            return Err("only models of type bert can be run".into());
        }
        let mut optional = |name| {
            read(name)
                .ok()
                .and_then(|json| serde_json::from_slice::<Value>(&json).ok())
                .unwrap_or_default()
        };
        let length = optional(LENGTH)["max_seq_length"].as_u64().unwrap_or(u64::MAX);
        let first_token_pooling = optional(POOLING)["pooling_mode_cls_token"] == true;

        let mut tokenizer = Tokenizer::from_bytes(read(TOKENIZER)?)?;
        let max_length = config.max_position_embeddings.min(length as usize).max(8);
        tokenizer.with_padding(None);
        tokenizer.with_truncation(Some(TruncationParams { max_length, ..Default::default() }))?;
        let weights =
            VarBuilder::from_buffered_safetensors(read(WEIGHTS)?, DType::F32, &Device::Cpu)?;
        let bert = BertModel::load(weights, &config)?;
        let id = hash.finalize()[..16].iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(Self { id, tokenizer, bert, first_token_pooling })
    }

    /// Texts with equally many tokens share a pass, so nothing is spent on padding.
    pub fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, Failure> {
        let mut encoded = Vec::new();
        for (place, text) in texts.iter().enumerate() {
            encoded
                .push((place, self.tokenizer.encode_fast(text.trim(), true)?.get_ids().to_vec()));
        }
        encoded.sort_by_key(|(_, ids)| ids.len());
        let mut vectors = vec![Vec::new(); texts.len()];
        let alike = encoded.chunk_by(|a, b| a.1.len() == b.1.len());
        for batch in alike.flat_map(|texts| texts.chunks(BATCH)) {
            let ids: Vec<u32> = batch.iter().flat_map(|(_, ids)| ids).copied().collect();
            let ids = Tensor::from_vec(ids, (batch.len(), batch[0].1.len()), &Device::Cpu)?;
            let states = self.bert.forward(&ids, &ids.zeros_like()?, None)?;
            let pooled = match self.first_token_pooling {
                true => states.narrow(1, 0, 1)?.squeeze(1)?,
                false => states.mean(1)?,
            };
            let unit = pooled.broadcast_div(&pooled.sqr()?.sum_keepdim(1)?.sqrt()?)?;
            for ((place, _), vector) in batch.iter().zip(unit.to_vec2()?) {
                vectors[*place] = vector;
            }
        }
        Ok(vectors)
    }
}
