use std::{borrow::Cow, fmt};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

/// An amount of wei. JSON carries it as a decimal string, since doubles lose its last digits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Wei(pub u128);

impl Wei {
    /// The amount in gwei, for display and statistics.
    pub fn gwei(self) -> f64 {
        self.0 as f64 / 1e9
    }
}

impl fmt::Display for Wei {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for Wei {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for Wei {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let amount =
            text.parse().map_err(|_| D::Error::custom("expected wei as a decimal string"))?;
        Ok(Self(amount))
    }
}

impl JsonSchema for Wei {
    fn schema_name() -> Cow<'static, str> {
        "Wei".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "pattern": "^[0-9]+$", "description": "Wei, in decimal."})
    }
}

/// A difference in wei, which may be negative. JSON carries it as a decimal string.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SignedWei(pub i128);

impl Serialize for SignedWei {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for SignedWei {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let amount = String::deserialize(deserializer)?.parse();
        amount.map(Self).map_err(|_| D::Error::custom("expected wei as a decimal string"))
    }
}

impl JsonSchema for SignedWei {
    fn schema_name() -> Cow<'static, str> {
        "SignedWei".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "pattern": "^-?[0-9]+$", "description": "Wei, in decimal."})
    }
}
