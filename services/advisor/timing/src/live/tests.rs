//! Properties of the live advisor as a whole.
