//! A pool is its live nodes and its next node.

pub mod next_node;
pub mod pool;
pub mod sort;
