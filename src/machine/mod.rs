//! Machines that are not rented yet: what each cloud keeps back on them.

pub mod reservation;
