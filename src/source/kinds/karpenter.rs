//! Karpenter's NodePools and NodeClasses.

use crate::cluster::pools::karpenter::{NodeClass, NodeOverlay, NodePool};
use crate::k8s::meta::Key;
use crate::source::kind::{CONDITIONS, Flaw, Keep, Keep::All, Keep::Fields, Kind, Need, pruned};
use crate::source::store::{Store, keys_of, put, put_persistent};

pub static NODE_POOL: Kind = Kind {
    name: "NodePool",
    api_version: "karpenter.sh/v1",
    is_namespaced: false,
    need: Need::Optional(|store| keys_of(store.inventory.node_pools.keys())),
    snapshot: &[
        (
            "spec",
            Fields(&[
                ("template", Fields(&[("metadata", Fields(&[("labels", All)])), ("spec", All)])),
                ("limits", All),
                ("replicas", All),
            ]),
        ),
        ("status", Fields(&[CONDITIONS, ("resources", All)])),
    ],
    set,
};

pub static NODE_OVERLAY: Kind = Kind {
    name: "NodeOverlay",
    api_version: "karpenter.sh/v1alpha1",
    is_namespaced: false,
    need: Need::Optional(|store| keys_of(store.inventory.node_overlays.keys())),
    snapshot: &[("spec", All)],
    set: set_overlay,
};

fn set_overlay(store: &mut Store, key: &Key, json: Option<&str>) -> Result<(), Flaw> {
    let overlay = pruned(json)?.map(|object| NodeOverlay::read(&object["spec"])).transpose()?;
    if put(&mut store.inventory.node_overlays, &key.name, overlay) {
        store.room_changed();
    }
    Ok(())
}

/// Its user data may hold secrets.
const CLASS_SPEC: (&str, Keep) = (
    "spec",
    Fields(&[
        ("amiFamily", All),
        ("amiSelectorTerms", Fields(&[("alias", All)])),
        (
            "blockDeviceMappings",
            Fields(&[
                ("deviceName", All),
                ("rootVolume", All),
                ("ebs", Fields(&[("volumeSize", All)])),
            ]),
        ),
        ("instanceStorePolicy", All),
        ("kubelet", All),
        ("maxPods", All),
    ]),
);

pub static EC2_NODE_CLASS: Kind = Kind {
    name: "EC2NodeClass",
    api_version: "karpenter.k8s.aws/v1",
    is_namespaced: false,
    need: Need::Optional(|store| classes(&EC2_NODE_CLASS, store)),
    snapshot: &[CLASS_SPEC],
    set: |store, key, json| set_class(&EC2_NODE_CLASS, store, key, json),
};

pub static AKS_NODE_CLASS: Kind = Kind {
    name: "AKSNodeClass",
    api_version: "karpenter.azure.com/v1beta1",
    is_namespaced: false,
    need: Need::Optional(|store| classes(&AKS_NODE_CLASS, store)),
    snapshot: &[CLASS_SPEC],
    set: |store, key, json| set_class(&AKS_NODE_CLASS, store, key, json),
};

fn set(store: &mut Store, key: &Key, json: Option<&str>) -> Result<(), Flaw> {
    let object = pruned(json)?;
    let pool = object.as_ref().map(NodePool::read).transpose()?;
    let mut left = None;
    if let (Some(pool), Some(object)) = (&pool, &object) {
        left = Some(pool.left_of_limits(&object["status"])?).filter(|left| !left.is_empty());
    }
    // What is left of the NodePool's limits changes with every node, so store it without
    // recomputing the room.
    if put_persistent(&mut store.view.left_of_limits, &key.name, left) {
        store.view_changed();
    }
    if put(&mut store.inventory.node_pools, &key.name, pool) {
        store.room_changed();
    }
    Ok(())
}

fn classes(kind: &Kind, store: &Store) -> Vec<Key> {
    keys_of(
        store
            .inventory
            .node_classes
            .keys()
            .filter(|(own, _)| own == kind.name)
            .map(|(_, name)| name),
    )
}

fn set_class(kind: &Kind, store: &mut Store, key: &Key, json: Option<&str>) -> Result<(), Flaw> {
    let class = pruned(json)?.map(|object| NodeClass::read(&object["spec"]));
    if put(&mut store.inventory.node_classes, &(kind.name.into(), key.name.clone()), class) {
        store.room_changed();
    }
    Ok(())
}
