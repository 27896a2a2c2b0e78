//! Keeps a pod that has a toleration with no key off other projects' nodes, by node affinity.
//!
//! `customer notin (globex)` would tell the pod's author who else is in the cluster. So the affinity
//! lists what is open: `customer in (acme)`, or no `customer` label at all.

use std::collections::BTreeSet;

use super::finding::Denial;
use super::guard::{Enforcement, foreign_taints};
use super::place;
use crate::cluster::{dedications::ForeignTaints, fleet::Fleet, view::View};
use crate::k8s::selector::{Relation, Requirement, Term};
use crate::k8s::toleration::{Effect, Taint, Toleration};
use crate::k8s::well_known::{HOSTNAME, is_machine_label};
use crate::k8s::{Str, names, node::Node, pod::Placement};
use crate::policy::namespace::Namespace;
use crate::schedule::node_match::{self, NAME_FIELD};
use crate::schedule::{constraints::Constraints, domains};

/// Adds the affinity, unless the pod cannot reach such a node. Returns whether it did.
pub fn apply(
    view: &View,
    namespace: &Namespace,
    enforcement: Enforcement,
    placement: &mut Placement,
) -> Result<bool, Denial> {
    // A pod that names a known node is judged by that node's taints.
    if view.rules.dedications.is_empty()
        || !placement.tolerations.iter().any(|toleration| toleration.key.is_empty())
        || view.node_taints.contains_key(&placement.node_name)
    {
        return Ok(false);
    }
    place::within_limits(placement)?;
    let foreign = foreign_taints(&view.rules, namespace, enforcement);
    let fence = Fence::new(&view.fleet, &foreign, &placement.tolerations);
    let before = placement.terms.clone();
    for key in fence.dedicated_label_keys(placement) {
        place::require(placement, &fence.open_terms(&key))?;
    }
    for key in fence.keys_of_unlabelled_nodes(placement) {
        place::require(placement, &fence.open_terms(&key))?;
    }
    Ok(placement.terms != before)
}

/// Whether `apply` would change the pod.
pub fn is_needed(view: &View, namespace: &Namespace, placement: &Placement) -> bool {
    placement.tolerations.iter().any(|toleration| toleration.key.is_empty())
        && apply(view, namespace, Enforcement::Enforced, &mut placement.clone()) != Ok(false)
}

struct Fence<'a> {
    fleet: &'a Fleet,
    foreign: &'a ForeignTaints,
    /// The effects that the pod tolerates for every key.
    effects: BTreeSet<Effect>,
    /// The labels of the namespace's own dedicated nodes.
    own_labels: BTreeSet<&'a (Str, Str)>,
    foreign_labels: BTreeSet<&'a (Str, Str)>,
}

impl<'a> Fence<'a> {
    fn new(fleet: &'a Fleet, foreign: &'a ForeignTaints, tolerations: &[Toleration]) -> Self {
        let keyless = tolerations.iter().filter(|toleration| toleration.key.is_empty());
        let mut fence = Self {
            fleet,
            foreign,
            effects: keyless.map(|toleration| toleration.effect).collect(),
            own_labels: BTreeSet::new(),
            foreign_labels: BTreeSet::new(),
        };
        for (key, value, dedication) in foreign.dedications.all() {
            if foreign.get(key, value).is_some() {
                fence.foreign_labels.extend(&dedication.node_labels);
            } else if foreign.is_permitted(key, value) {
                fence.own_labels.extend(&dedication.node_labels);
            }
        }
        // A label that both projects' nodes have cannot keep them apart.
        fence.foreign_labels.retain(|label| !fence.own_labels.contains(label));
        fence
    }

    fn tolerates(&self, effect: Effect) -> bool {
        effect == Effect::Every || self.effects.iter().any(|own| own.includes(effect))
    }

    fn is_foreign(&self, node: &Node) -> bool {
        self.foreign.among(&node.profile.taints).is_some()
    }

    fn gets_past_foreign_taint(&self, node: &Node) -> bool {
        let mut taints = node.profile.taints.iter();
        taints.any(|taint| self.foreign.contains(taint) && self.tolerates(taint.effect))
    }

    /// The keys of the labels of other projects' nodes that the pod could reach, now or later.
    fn dedicated_label_keys(&self, placement: &Placement) -> BTreeSet<Str> {
        let pod = Constraints::new(placement, &[]);
        // A pool's next node has a new name, and may be another machine in another zone.
        let may_differ = |_: &Node, key: &str| {
            let is_identity = self.fleet.identity_labels.contains(key);
            key == NAME_FIELD
                || is_machine_label(key)
                || is_identity && !placement.selector.has(key)
        };
        let mut nodes = self.fleet.node_infos.iter().map(|info| &*info.node);
        // A pod that matches no open node waits for a node with new labels, which may be anyone's.
        let waits_for_new_labels =
            !nodes.any(|node| !self.is_foreign(node) && node_match::accepts(pod, node));
        let could_reach = |class: &usize| {
            let node = &self.fleet.sample(*class).node;
            self.gets_past_foreign_taint(node)
                && (waits_for_new_labels || node_match::accepts(pod.assuming(&may_differ), node))
        };

        let mut keys = BTreeSet::new();
        for (taint_key, taint_value, dedication) in self.foreign.dedications.all() {
            for label @ (key, value) in &dedication.node_labels {
                if keys.contains(key)
                    || !self.foreign_labels.contains(label)
                    || self.foreign.get(taint_key, taint_value).is_none()
                    || !accepts_label(placement, key, value)
                {
                    continue;
                }
                let is_reached = match self.fleet.by_taint.get(taint_key, taint_value) {
                    [] => self.tolerates(dedication.effect),
                    classes => classes.iter().any(could_reach),
                };
                if is_reached {
                    keys.insert(key.clone());
                }
            }
        }
        keys
    }

    /// A node may have the taint and not the label. Its pool's label, or else its hostname, then tells it apart.
    fn keys_of_unlabelled_nodes(&self, placement: &Placement) -> BTreeSet<Str> {
        let pod = Constraints::new(placement, &[]);
        let nodes = || self.fleet.node_infos.iter().map(|info| &*info.node);
        let mut keys = BTreeSet::new();
        let mut open_pools = None;
        for node in nodes() {
            if !self.gets_past_foreign_taint(node) || !node_match::accepts(pod, node) {
                continue;
            }
            let open_pools: &BTreeSet<_> = open_pools.get_or_insert_with(|| {
                let open = nodes().filter(|node| !self.is_foreign(node));
                open.filter_map(|node| node.profile.pool_label.as_ref()).collect()
            });
            keys.insert(match &node.profile.pool_label {
                Some(label @ (key, _)) if !open_pools.contains(label) => key.clone(),
                Some(_) | None => HOSTNAME.into(),
            });
        }
        keys
    }

    /// Node affinity terms that exclude other projects' values of this label. A node must match one of them.
    fn open_terms(&self, key: &Str) -> Vec<Term> {
        let own = self.own_labels.iter().filter(|(own_key, _)| own_key == key);
        let mut values: BTreeSet<&Str> = own.map(|(_, value)| value).collect();
        for info in &self.fleet.node_infos {
            if !self.is_foreign(&info.node) {
                let open = domains::of(&info.node, key).into_iter();
                values.extend(open.filter(|value| !self.is_secret(&info.node, key, value)));
            }
        }
        let values: Vec<Str> =
            values.into_iter().filter(|value| names::check_value(value).is_ok()).cloned().collect();
        let mut terms = Vec::new();
        if !values.is_empty() {
            terms.push(Term::of(Requirement::new(key, Relation::In, values)));
        }
        terms.push(Term::of(Requirement::new(key, Relation::DoesNotExist, Vec::new())));
        terms
    }

    /// Whether an open node's label names another project all the same.
    fn is_secret(&self, node: &Node, key: &Str, value: &Str) -> bool {
        let is_tolerated_by_others = |taint: &Taint| {
            taint.value == *value
                && self.foreign.dedications.tolerated_keys.contains(&taint.key)
                && !self.foreign.is_permitted(&taint.key, &taint.value)
        };
        self.foreign_labels.contains(&(key.clone(), value.clone()))
            || node.profile.taints.iter().any(is_tolerated_by_others)
    }
}

/// Whether the pod's selector and affinity let its node have this label.
fn accepts_label(placement: &Placement, key: &Str, value: &Str) -> bool {
    let accepts = |term: &Term| {
        !term.is_empty() && term.on(key).all(|requirement| requirement.accepts(Some(value)))
    };
    placement.selector.get(key).is_none_or(|selected| selected == value)
        && (placement.terms.is_empty() || placement.terms.iter().any(accepts))
}
