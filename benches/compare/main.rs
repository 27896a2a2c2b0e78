//! Compares podberth with OPA and with the floor, alternating in one run. docs/speed.md has the
//! method and the figures. `cargo bench -- throughput`, `cluster` or `growth` runs one part.

mod cluster;
mod floor;
mod load;
mod offline;
#[allow(dead_code)]
#[path = "../../tests/all/support/mod.rs"]
mod support;
mod work;

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|each| each != "--bench").collect();
    if let [role, address] = &arguments[..]
        && role == "floor"
    {
        return floor::serve(address);
    }
    let parts: [(&str, fn()); 3] = [
        ("throughput", offline::throughput),
        ("growth", offline::growth),
        ("cluster", cluster::run),
    ];
    for (name, part) in parts
        .into_iter()
        .filter(|(name, _)| arguments.is_empty() || arguments.iter().any(|each| each == name))
    {
        println!("\n== {name}");
        part();
    }
}
