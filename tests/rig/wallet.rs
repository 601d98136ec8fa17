//! Accounts that sign their own transactions.

use alloy_consensus::{SignableTransaction, TxEip1559, TxEnvelope, crypto::secp256k1};
use alloy_eips::Encodable2718;
use alloy_primitives::{Address, B256, hex, keccak256};

#[derive(Clone, Copy)]
pub struct Wallet {
    pub key: B256,
    pub address: Address,
}

/// A signed transaction in hex, and its hash.
#[derive(Clone)]
pub struct Raw {
    pub hex: String,
    pub hash: B256,
}

impl Wallet {
    pub fn numbered(number: usize) -> Self {
        let key = keccak256(number.to_be_bytes());
        let signature = secp256k1::sign_message(key, key).unwrap();
        Self { key, address: secp256k1::recover_signer(&signature, key).unwrap() }
    }

    pub fn sign(&self, transaction: TxEip1559) -> Raw {
        let signature = secp256k1::sign_message(self.key, transaction.signature_hash()).unwrap();
        let bytes = TxEnvelope::from(transaction.into_signed(signature)).encoded_2718();
        Raw { hex: hex::encode_prefixed(&bytes), hash: keccak256(&bytes) }
    }
}
