//! Compares podberth with OPA and with the floor, alternating in one run. docs/speed.md has the
//! method and the figures. `cargo bench -- NAME` runs one part.

mod awkward;
mod cluster;
mod floor;
mod load;
mod looking;
mod offline;
mod relay;
mod release;
mod reports;
mod savings;
mod scaling;
#[allow(dead_code)]
#[path = "../../tests/all/support/mod.rs"]
mod support;
mod targets;
mod tenants;
mod work;

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|each| each != "--bench").collect();
    if let [role, address] = &arguments[..]
        && role == "floor"
    {
        return floor::serve(address);
    }
    let parts: [(&str, fn()); 17] = [
        ("release", release::reviews),
        ("installed", release::installed),
        ("scaling", scaling::run),
        ("pod-cache", looking::pod_cache),
        ("pending", looking::pending_storm),
        ("records", looking::size_records),
        ("tenant", tenants::hostile),
        ("one-offs", tenants::one_off_jobs),
        ("savings", savings::run),
        ("volumes", cluster::volumes),
        ("awkward", awkward::throughput),
        ("reports", reports::of_a_large_state),
        ("history", reports::of_a_history),
        ("pods", cluster::many_pods),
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
