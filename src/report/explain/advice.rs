//! What may help, and that the model cannot try: new claims, new nodes, other machines.

use crate::cluster::{pools::machine_groups::CAPACITY, view::View};
use crate::k8s::amounts::Resource;
use crate::k8s::selector::describe;
use crate::k8s::well_known::INSTANCE_TYPE;
use crate::machine::instance_type::{Cloud, InstanceType};
use crate::machine::reservation::{Machine, Provider};
use crate::schedule::rejection::{ClaimProblem, NoScaleUp, Rejection};
use crate::schedule::{candidate::Candidate, evaluate::Evaluation, verdict::Verdict};
use crate::schedule::{cycle::Cycle, pod_info::PodInfo};

pub fn of(cycle: &Cycle, evaluation: &Evaluation) -> Vec<String> {
    let pod_info = cycle.pod_info;
    let mut advice = Vec::new();
    for rejection in &evaluation.pod_wide {
        if let Rejection::VolumeMissing { claim, why: ClaimProblem::Missing } = rejection {
            advice.push(format!("create claim {claim}, or correct its name"));
        } else if let Rejection::VolumeMissing { claim, .. } = rejection {
            advice.push(format!(
                "see why with: kubectl describe pvc {claim} -n {}",
                pod_info.key.namespace
            ));
        } else if let Rejection::QuotaNeedsValue { resource, .. } = rejection {
            advice.push(format!("give every container {resource}, or a LimitRange a default"));
        }
    }
    if !evaluation.pod_wide.is_empty() || cycle.is_tied_to_its_node() {
        return advice;
    }
    advice.extend(evaluation.candidates.first().and_then(|best| for_pool(cycle, best)));
    if evaluation.verdict == Verdict::Never || evaluation.candidates.is_empty() {
        advice.push(
            "declare a NodeShape for any pool at zero: one that podberth has never seen is unknown"
                .to_owned(),
        );
    }
    advice
}

pub fn for_pool(cycle: &Cycle, near: &Candidate) -> Option<String> {
    if cycle.is_tied_to_its_node() {
        return None;
    }
    let view = cycle.view();
    let pod_info = cycle.pod_info;
    let pool = view.fleet.variant_of(&near.info).title();
    Some(match (near.verdict, &near.rejections[..]) {
        _ if near.may_scale_up && near.verdict != Verdict::Fits => {
            format!("let the autoscaler add a node to {pool}")
        }
        (Verdict::Unknown, _) => {
            format!("declare a NodeShape for {pool}, so that its largest node is known")
        }
        (_, [.., Rejection::PoolAtMaximum(most)]) => {
            format!("raise the maximum size of {pool} from {most}")
        }
        (_, [.., Rejection::PoolAtLimit(resource)]) => {
            format!(
                "raise limits.{resource} of NodePool {}",
                view.fleet.variant_of(&near.info).name
            )
        }
        (_, [Rejection::NoScaleUp(NoScaleUp::UnknownAtZero(name))]) => {
            let (annotation, value) = match near.info.node.label(name) {
                Some(value) => ("labels", format!("{name}={value}")),
                None => ("ephemeral-disk", "its disk's size".to_owned()),
            };
            format!("put {value} in the annotation {CAPACITY}/{annotation} of {pool}")
        }
        (_, [Rejection::Full { .. }]) if view.fleet.variant_of(&near.info).id.is_none() => {
            format!("add a node like {}", near.info.node.name)
        }
        (_, [Rejection::Full { .. }]) => format!("add a node to {pool}"),
        (_, [Rejection::VolumeAffinity { topology, .. }]) => {
            format!("add a node that has {}", describe(&topology.all_terms()))
        }
        (_, [Rejection::NoFreeVolume { claim }]) => {
            format!("create a volume of the class and size of claim {claim}")
        }
        (_, [Rejection::TooSmall { resource, .. }]) => match larger_type(view, pod_info, near) {
            Some(name) => format!(
                "add a pool of {name}, the smallest of its family that holds the pod (estimated)"
            ),
            None if Resource::named(resource).is_some() => "add a larger pool".to_owned(),
            None => format!("add a pool that has {} {resource}", pod_info.need.get(resource)),
        },
        _ => return None,
    })
}

pub fn larger_type(view: &View, pod_info: &PodInfo, near: &Candidate) -> Option<String> {
    let catalogue = &view.rules.settings.catalogue;
    let info = &near.info;
    let own = catalogue
        .find(&[Cloud::Aws, Cloud::Azure, Cloud::Gcp], info.node.label(INSTANCE_TYPE)?)
        .ok()?;
    let provider = match own.cloud {
        Cloud::Aws => Provider::Eks,
        Cloud::Azure => Provider::Aks,
        Cloud::Gcp => Provider::Gke,
    };
    let holds_pod = |other: &&InstanceType| {
        let Ok(estimate) = Machine::of(provider).estimate(Some(other)) else { return false };
        let has_room = |resource: Resource| {
            let overhead =
                info.node.allocatable.cpu_and_memory[resource] - info.room.cpu_and_memory[resource];
            estimate.allocatable[resource] >= pod_info.need.cpu_and_memory[resource] + overhead
        };
        let has_devices =
            other.device().is_none_or(|(name, count)| count >= pod_info.need.get(name));
        let is_larger =
            (other.memory_mib, other.cpus, other.gpus) > (own.memory_mib, own.cpus, own.gpus);
        let has_what_is_short = |name: &str| {
            Resource::named(name).is_some()
                || other.device().is_some_and(|(device, _)| device == name)
        };
        is_larger
            && has_devices
            && Resource::ALL.into_iter().all(has_room)
            && info.room.lacks(&pod_info.need).is_none_or(has_what_is_short)
    };
    let family =
        catalogue.of(own.cloud).types.iter().filter(|other| other.family() == own.family());
    family
        .filter(holds_pod)
        .min_by_key(|other| (other.memory_mib, other.cpus, other.name.len()))
        .map(|other| other.name.to_string())
}
