//! Tests of the built binary. Those in `live` start a real control plane, and fail without one.

mod live;
mod offline;
mod random;
mod support;
