//! Narrows the nodes to try, by the fleet's indexes. Only the filters say where a pod may go.

use crate::cluster::fleet::Fleet;
use crate::k8s::node::{HOSTNAME, is_identity_label};
use crate::k8s::selector::{Relation, Requirement, Term};
use crate::k8s::{pod::Placement, toleration::Operator};

pub fn distinct(mut indexes: Vec<usize>) -> Vec<usize> {
    indexes.sort_unstable();
    indexes.dedup();
    indexes
}

pub fn listing(requirements: &[Requirement]) -> impl Iterator<Item = &Requirement> {
    requirements.iter().filter(|item| item.operator == Relation::In)
}

/// The nodes that the pod lists by name or hostname, if it can go to no others.
pub fn named_nodes(fleet: &Fleet, placement: &Placement) -> Option<Vec<usize>> {
    if !placement.node_name.is_empty() {
        return Some(fleet.index_of(&placement.node_name).into_iter().collect());
    }
    if let Some(hostname) = placement.selector.get(HOSTNAME) {
        return Some(fleet.indexes_with_hostname(hostname).collect());
    }
    let of_term = |term: &Term| -> Option<Vec<usize>> {
        if let Some(names) = listing(&term.fields).next() {
            return Some(names.values.iter().filter_map(|name| fleet.index_of(name)).collect());
        }
        let hostnames = listing(&term.labels).find(|item| item.key == HOSTNAME)?;
        Some(hostnames.values.iter().flat_map(|name| fleet.indexes_with_hostname(name)).collect())
    };
    let lists = placement.terms.iter().map(of_term).collect::<Option<Vec<_>>>()?;
    (!lists.is_empty()).then(|| distinct(lists.concat()))
}

/// The fewest classes that the indexes show to include all that the pod can reach, if the open
/// labels could have any value.
pub fn shortlist(fleet: &Fleet, placement: &Placement, is_open: fn(&str) -> bool) -> Vec<usize> {
    fn size(lists: &[&[usize]]) -> usize {
        lists.iter().map(|list| list.len()).sum()
    }
    let is_indexed = |key: &str| !is_identity_label(key) && !is_open(key);
    let selected = placement.selector.iter().filter(|(key, _)| is_indexed(key));
    let by_selector =
        selected.map(|(key, value)| fleet.by_label.get(key, value)).min_by_key(|list| list.len());

    let of_term = |term: &Term| {
        let lists = |item: &Requirement| {
            item.values.iter().map(|value| fleet.by_label.get(&item.key, value)).collect::<Vec<_>>()
        };
        listing(&term.labels)
            .filter(|item| is_indexed(&item.key))
            .map(lists)
            .min_by_key(|lists| size(lists))
    };
    let by_terms = placement
        .terms
        .iter()
        .map(of_term)
        .collect::<Option<Vec<_>>>()
        .filter(|all| !all.is_empty());

    let minds_taints = placement.node_name.is_empty()
        && placement.tolerations.iter().all(|item| !item.key.is_empty());
    let by_taints = minds_taints.then(|| {
        let mut lists = vec![&fleet.untainted[..]];
        for item in &placement.tolerations {
            match item.operator() {
                Operator::Equal => lists.push(fleet.by_taint.get(&item.key, &item.value)),
                _ => lists.extend(fleet.by_taint.with_any_value(&item.key)),
            }
        }
        lists
    });
    let options = [by_selector.map(|list| vec![list]), by_terms.map(|all| all.concat()), by_taints];
    match options.into_iter().flatten().min_by_key(|lists| size(lists)) {
        Some(lists) if size(&lists) < fleet.classes.len() => distinct(lists.concat()),
        _ => (0..fleet.classes.len()).collect(),
    }
}
