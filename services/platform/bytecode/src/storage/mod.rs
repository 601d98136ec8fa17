//! Storage by variable: from slots to names and back, and comparing two layouts.

mod changes;
mod decode;
mod layout;
mod preimages;
mod usage;

pub use changes::{Limit, Pairing, Remap};
pub use decode::{Field, Key, Path};
pub use layout::{Cell, Kind, Layout, Member, Type};
pub use preimages::{Origin, Preimages};
pub use usage::{StoredValue, Usage};
