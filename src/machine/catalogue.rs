//! The instance types that podberth knows. It is exact or silent: it never guesses a size.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::index::TypeIndex;
use super::instance_type::{Cloud, InstanceType};
use super::{aws, azure, gcp};

/// A cloud's types are loaded when they are first asked for.
#[derive(Debug, Default)]
pub struct Catalogue {
    added: Vec<InstanceType>,
    clouds: [OnceLock<Arc<TypeIndex>>; 3],
}

impl Catalogue {
    /// A later type replaces an earlier one of its name, and a built-in one.
    pub fn with(added: Vec<InstanceType>) -> Self {
        Self { added, ..Self::default() }
    }

    pub fn added(&self) -> &[InstanceType] {
        &self.added
    }

    pub fn of(&self, cloud: Cloud) -> &Arc<TypeIndex> {
        self.clouds[cloud as usize].get_or_init(|| {
            let built_in = match cloud {
                Cloud::Aws => aws::built_in(),
                Cloud::Azure => azure::built_in(),
                Cloud::Gcp => gcp::built_in(),
            };
            let all = built_in
                .into_iter()
                .chain(self.added.iter().filter(|added| added.cloud == cloud).cloned());
            let by_name: BTreeMap<_, _> = all.map(|one| (one.name.to_lowercase(), one)).collect();
            Arc::new(TypeIndex::new(cloud, by_name.into_values().collect()))
        })
    }

    /// In any letter case. The error offers the nearest name.
    pub fn find(&self, clouds: &[Cloud], name: &str) -> Result<InstanceType, String> {
        let all = || clouds.iter().flat_map(|cloud| &self.of(*cloud).types);
        if let Some(known) = all().find(|known| known.name.eq_ignore_ascii_case(name)) {
            return Ok(known.clone());
        }
        if clouds.contains(&Cloud::Gcp)
            && let Some(custom) = gcp::custom(name)
        {
            return Ok(custom);
        }
        let name: String = name.chars().take(64).collect();
        let plain = |name: &str| name.to_lowercase().replace("standard_", "");
        let nearest = all()
            .min_by_key(|known| strsim::damerau_levenshtein(&plain(&known.name), &plain(&name)));
        let nearest = nearest.map_or("", |known| &known.name);
        Err(format!(
            "the catalogue has no instance type {name:?}; the nearest is {nearest}, and --catalog adds others"
        ))
    }
}

/// The types in what a cloud's own command printed.
pub fn read(output: &Value) -> Result<Vec<InstanceType>, String> {
    let listed = output.as_array().or(output["InstanceTypes"].as_array());
    let mut types = Vec::new();
    for (index, item) in
        listed.map_or(std::slice::from_ref(output), Vec::as_slice).iter().enumerate()
    {
        let (read, needed) = if item.get("InstanceType").is_some() {
            (aws::read(item), "VCpuInfo, MemoryInfo and NetworkInfo")
        } else if item.get("guestCpus").is_some() {
            (gcp::read(item), "name, guestCpus and memoryMb")
        } else if item["resourceType"]
            .as_str()
            .map_or(item.get("capabilities").is_some(), |kind| kind == "virtualMachines")
        {
            (azure::read(item), "name, and the capabilities vCPUs and MemoryGB")
        } else {
            continue;
        };
        let read = read.filter(|read| (1..=10_000).contains(&read.cpus) && read.memory_mib > 0);
        types.push(read.ok_or_else(|| format!("item {index} needs {needed}"))?);
    }
    Ok(types)
}
