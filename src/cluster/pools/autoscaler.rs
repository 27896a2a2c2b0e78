//! Matches the Cluster Autoscaler's groups, which have the cloud's names, to pools.

use serde::Serialize;

use crate::cluster::{fleet::Fleet, workloads::AutoscalerGroup};
use crate::k8s::Str;

/// A group that podberth has no shape for.
#[derive(Serialize)]
pub struct UnknownGroup {
    pub name: Str,
    /// The command that declares a shape for the group.
    pub command: String,
}

/// GKE cuts the cluster's and the pool's names short, but to no less than this.
const SHORTEST_CUT: usize = 8;
const UUID_LENGTH: usize = 36;

fn short_name(group: &AutoscalerGroup) -> &str {
    group.name.rsplit('/').next().unwrap_or_default()
}

/// The name less its last `count` parts.
fn before(name: &str, count: usize) -> &str {
    name.rsplitn(count + 1, '-').last().unwrap_or_default()
}

pub fn is_of_pool(group: &AutoscalerGroup, pool: &str) -> bool {
    let name = short_name(group);
    // AKS names a Windows pool's group aksPOOL, and those of a VirtualMachines pool POOL/SIZE.
    if name.strip_prefix("aks") == Some(pool)
        || name.starts_with("Standard_") && group.name.split('/').next() == Some(pool)
    {
        return true;
    }
    if let Some(rest) = name.strip_prefix("aks-") {
        return before(rest, 2) == pool;
    }
    if let Some(rest) = name.strip_prefix("eks-")
        && rest.len() > UUID_LENGTH
    {
        return before(rest, 5) == pool;
    }
    if name.starts_with("gke-") {
        let names = before(name, 2);
        let mut endings = names.match_indices('-').map(|(index, _)| &names[index + 1..]);
        return endings.any(|ending| {
            ending == pool || ending.len() >= SHORTEST_CUT && pool.starts_with(ending)
        });
    }
    name == pool
        || name.contains(&format!("-nodegroup-{pool}-NodeGroup-"))
        || name.starts_with(&format!("{pool}."))
}

pub fn unknown_groups(groups: &[AutoscalerGroup], fleet: &Fleet) -> Vec<UnknownGroup> {
    let mut unknown = Vec::new();
    for group in groups.iter().filter(|group| group.max_nodes != Some(0)) {
        if fleet.variants.iter().any(|pool| is_of_pool(group, &pool.name)) {
            continue;
        }
        let name = short_name(group);
        let source = match name.split('-').next() {
            Some("aks") => {
                "az aks nodepool list --resource-group GROUP --cluster-name CLUSTER -o json"
            }
            Some("gke") => "gcloud container node-pools list --cluster CLUSTER --format json",
            Some("eks") => {
                "aws eks describe-nodegroup --cluster-name CLUSTER --nodegroup-name NAME --output json"
            }
            Some("eksctl") => "cat EKSCTL-FILE",
            _ => "terraform show -json",
        };
        unknown.push(UnknownGroup {
            name: name.into(),
            command: format!("{source} | podberth import pools - | kubectl apply -f -"),
        });
    }
    unknown
}
