//! A rejection in words, for whoever may read them.

use super::rejection::Rejection;
use crate::k8s::units::{Unit, readable};
use crate::k8s::{meta::Key, pod::Placement, selector::describe};

#[derive(Clone, Copy, PartialEq)]
pub enum Audience<'a> {
    Administrator,
    /// Its members learn the name of no other namespace, and of nothing in one.
    Namespace(&'a str),
}

impl Audience<'_> {
    pub fn may_see(self, object: &Key) -> bool {
        match self {
            Self::Administrator => true,
            Self::Namespace(own) => object.namespace == own,
        }
    }

    fn name(self, object: &Key) -> String {
        if self.may_see(object) {
            object.to_string()
        } else {
            "a pod of another namespace".to_owned()
        }
    }
}

impl Rejection {
    /// "It" is the node, and `placement` is the pod's.
    pub fn in_words(&self, placement: &Placement, audience: Audience) -> String {
        match self {
            Self::NodeName(name) => format!("the pod names node {name}"),
            Self::Selector { key, value } => format!("it lacks the label {key}={value}"),
            Self::NodeAffinity => {
                format!("it does not match the affinity {}", describe(&placement.terms))
            }
            Self::NoInstanceType => "it allows no instance type that the pod selects".to_owned(),
            Self::Taint(taint) => format!("the pod does not tolerate {taint}"),
            Self::TransientTaint(taint) => format!("it has the transient taint {taint}"),
            Self::HostPort { port, holder, .. } => {
                format!("host port {port} is taken by {}", audience.name(holder))
            }
            Self::TooSmall { resource, room } => format!("it has room for {resource} {room}"),
            Self::Full { resource, free } => {
                format!("it has {resource} {} free", readable(resource, *free))
            }
            Self::VolumeMissing { claim, why } => format!("claim {claim} {why}"),
            Self::VolumeAffinity { claim, topology } => {
                format!("the volume of claim {claim} needs {}", describe(&topology.all_terms()))
            }
            Self::NoFreeVolume { claim } => {
                format!("claim {claim} needs a free volume of its class and size")
            }
            Self::VolumeInUse { claim, holder } => {
                format!("claim {claim} is ReadWriteOncePod, and {holder} has it")
            }
            Self::VolumeLimit { driver, limit, attached, own } => {
                format!(
                    "it attaches at most {limit} volumes of {driver}: it has {attached}, and the pod has {own}"
                )
            }
            Self::NoTopologyLabel { key, cause } => {
                format!("it lacks the label {key}, which the pod's {cause} needs")
            }
            Self::Skew { key, domain, pods, least, max_skew } => {
                format!(
                    "{key}={domain} would have {pods} of its kind against {least} elsewhere, and maxSkew is {max_skew}"
                )
            }
            Self::PodAffinity { key, selector: Some(selector) } => {
                format!("no pod with {selector} shares its {key}")
            }
            Self::PodAffinity { selector: None, .. } => {
                "the pod's affinity has no selector, and so matches no pod".to_owned()
            }
            Self::PodAntiAffinity { key, other, is_own: true } => {
                format!(
                    "the pod's anti-affinity keeps it from the {key} of {}",
                    audience.name(other)
                )
            }
            Self::PodAntiAffinity { key, other, is_own: false } => {
                format!(
                    "the anti-affinity of {} keeps it from that pod's {key}",
                    audience.name(other)
                )
            }
            Self::Quota { name, resource, asked, used, hard } => {
                let left = hard.less(*used);
                let unit = Unit::of(resource, *asked, left, &[*hard, *used]);
                let sum = unit.sum((*hard, "allowed"), &[(*used, "used")], left);
                format!(
                    "it needs {resource} {}, and ResourceQuota {name} has {sum}",
                    unit.up(*asked)
                )
            }
            Self::QuotaNeedsValue { name, resource } => {
                format!("ResourceQuota {name} makes every container state {resource}")
            }
            Self::Gate(gates) => format!("it has scheduling gates: {}", gates.join(", ")),
            Self::NoScaleUp(why) => why.to_string(),
            Self::PoolAtMaximum(most) => format!("the pool is at its maximum size, {most}"),
            Self::PoolAtLimit(resource) => {
                format!("the NodePool has too little of its {resource} limit left for a new node")
            }
        }
    }
}
