//! How keys and values are spelled in a table.

use std::{borrow::Cow, marker::PhantomData};

use heed::{BoxedError, BytesDecode, BytesEncode, byteorder::BigEndian, types::U64};
use serde::{Serialize, de::DeserializeOwned};

/// A `u64` that sorts in numeric order.
pub type Number = U64<BigEndian>;

/// JSON: for values whose fields may grow without a new format version.
pub struct Json<T>(PhantomData<fn() -> T>);

/// Postcard: small and quick, but any change to the type is a new format version.
pub struct Postcard<T>(PhantomData<fn() -> T>);

impl<'a, T: Serialize + 'a> BytesEncode<'a> for Json<T> {
    type EItem = T;

    fn bytes_encode(item: &'a T) -> Result<Cow<'a, [u8]>, BoxedError> {
        Ok(serde_json::to_vec(item)?.into())
    }
}

impl<'a, T: DeserializeOwned + 'a> BytesDecode<'a> for Json<T> {
    type DItem = T;

    fn bytes_decode(bytes: &'a [u8]) -> Result<T, BoxedError> {
        Ok(serde_json::from_slice(bytes)?)
    }
}

impl<'a, T: Serialize + 'a> BytesEncode<'a> for Postcard<T> {
    type EItem = T;

    fn bytes_encode(item: &'a T) -> Result<Cow<'a, [u8]>, BoxedError> {
        Ok(postcard::to_stdvec(item)?.into())
    }
}

impl<'a, T: DeserializeOwned + 'a> BytesDecode<'a> for Postcard<T> {
    type DItem = T;

    fn bytes_decode(bytes: &'a [u8]) -> Result<T, BoxedError> {
        Ok(postcard::from_bytes(bytes)?)
    }
}
