//! Storage by variable: from slots to names and back, and comparing two layouts.

mod changes;
mod decode;
mod layout;
mod preimages;

pub use changes::Pairing;
pub use decode::{Field, Path};
pub use layout::{Cell, Layout};
pub use preimages::{Origin, Preimages};
