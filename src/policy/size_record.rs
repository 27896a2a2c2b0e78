//! The format of SizeRecords: what one group of pods has used. The rules are in `sizing`.
//! Doc comments on fields become the CRD's descriptions.

use std::{collections::BTreeMap, fmt};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::size_totals::DayTotals;
use crate::k8s::json::is_default;
use crate::k8s::{Str, quantity::Quantity, text::stable_hash};

pub const MAX_PEAKS: usize = 50;
pub const MAX_CONTAINERS: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SizeGroup {
    /// The labels that the group's pods share.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "BTreeMap<String, String>")]
    pub labels: BTreeMap<Str, Str>,
    /// The annotations that they share.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "BTreeMap<String, String>")]
    pub annotations: BTreeMap<Str, Str>,
    /// Their top owner, such as CronJob/nightly.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub owner: Str,
    /// A bare pod's name, or its generateName.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub pod: Str,
    /// A hash of an image's name, for the kills of lone Jobs and bare pods that run it.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub image: Str,
}

/// Tells a group from the others of its namespace. It is the same in every release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SizeGroupId(u64);

impl SizeGroupId {
    pub const FIRST: Self = Self(0);
}

impl SizeGroup {
    pub fn id(&self) -> SizeGroupId {
        let labels = self.labels.iter().flat_map(<[_; 2]>::from);
        let annotations = self.annotations.iter().flat_map(<[_; 2]>::from);
        // The owner stands between the two maps, so that a label is no annotation.
        let texts = labels.chain([&self.owner]).chain(annotations).chain([&self.pod]);
        let image = (!self.image.is_empty()).then_some(&self.image);
        SizeGroupId(stable_hash(texts.chain(image).map(Str::as_str)))
    }

    /// The name of the record that podberth writes for it.
    pub fn record_name(&self) -> String {
        let values = self.labels.values().chain(self.annotations.values());
        let texts = values.chain([&self.owner, &self.pod, &self.image]);
        let words =
            texts.flat_map(|text| text.split(|letter: char| !letter.is_ascii_alphanumeric()));
        let mut name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
        name.truncate(48);
        let name = format!("{}-{:08x}", name.trim_end_matches('-'), self.id().0 >> 32);
        name.trim_start_matches('-').to_ascii_lowercase()
    }

    /// Whether its name may well never come again, as that of a Job or a pod that a script made up.
    pub fn may_be_one_off(&self) -> bool {
        let lasting = ["Deployment/", "Rollout/", "StatefulSet/", "CronJob/"];
        self.labels.is_empty()
            && self.annotations.is_empty()
            && !lasting.iter().any(|kind| self.owner.starts_with(kind))
    }
}

impl fmt::Display for SizeGroup {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if !self.pod.is_empty() {
            return write!(f, "Pod/{}", self.pod);
        }
        if !self.image.is_empty() {
            return write!(f, "Image/{}", self.image);
        }
        let pairs = self.labels.iter().chain(&self.annotations);
        let pairs: Vec<_> = pairs.map(|(key, value)| format!("{key}={value}")).collect();
        write!(f, "{}{}", self.owner, pairs.join(","))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SizeRecord {
    pub spec: RecordSpec,
    pub status: RecordStatus,
}

/// What a group's containers have used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RecordSpec {
    /// The pods that this is about: give labels and annotations, or owner, or pod.
    pub group: SizeGroup,
    /// One entry for each container, and for each size that its author has given it.
    #[schemars(length(max = MAX_CONTAINERS))]
    pub containers: Vec<ContainerRecord>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ContainerRecord {
    /// The container's name, or (pod) for a pod's own resources.
    #[schemars(with = "String")]
    pub name: Str,
    /// Whether it had its pod's name. It is then the same container as any other that has.
    #[serde(skip_serializing_if = "is_default")]
    pub named_after_pod: bool,
    /// The memory that its author gave it. The entry applies only to a container that asks for
    /// this. If absent, it applies to any size.
    #[serde(skip_serializing_if = "is_default")]
    pub asked: Option<AskedMemory>,
    /// The most memory that it used in each of the last 50 runs, oldest first.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = MAX_PEAKS))]
    pub peaks: Vec<Quantity>,
    /// The mean CPU use of each of the last 50 runs, oldest first.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = MAX_PEAKS))]
    pub cpu: Vec<Quantity>,
    /// The CPU request that its author gave it in those runs. If absent, they count for any.
    #[serde(skip_serializing_if = "is_default")]
    pub asked_cpu: Option<Quantity>,
    /// The most that was used by a run which has not ended, or which was seen too little to count.
    #[serde(skip_serializing_if = "is_default")]
    pub running_peak: Option<Quantity>,
    /// When a pod last used about that much. Two days later it joins the peaks.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>")]
    pub running_peak_seen: Option<Timestamp>,
    /// For a service, the part of its current day that has been sampled.
    #[serde(skip_serializing_if = "is_default")]
    pub today: Option<ServiceDay>,
    /// The highest limit at which it was killed.
    #[serde(skip_serializing_if = "is_default")]
    pub killed_at: Option<Quantity>,
    /// The most that it was using when its pod was evicted.
    #[serde(skip_serializing_if = "is_default")]
    pub evicted_at: Option<Quantity>,
    /// The measured runs in a row that stayed within its author's size. Ten forget a kill.
    #[serde(skip_serializing_if = "is_default")]
    pub calm_runs: u16,
    /// How many kills have been forgotten. A kill that comes after one of those needs 50 calm runs.
    #[serde(skip_serializing_if = "is_default")]
    pub forgotten_kills: u16,
    /// Set for a day when a grown pod found no node.
    #[serde(skip_serializing_if = "is_default")]
    pub ceiling: Option<GrowthCeiling>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct AskedMemory {
    /// The request. If absent, the limit.
    #[serde(skip_serializing_if = "is_default")]
    pub request: Option<Quantity>,
    /// The limit. If absent, it had none.
    #[serde(skip_serializing_if = "is_default")]
    pub limit: Option<Quantity>,
    /// Whether these are of all the pod's containers together, in whole MiB.
    #[serde(skip_serializing_if = "is_default")]
    pub whole_pod: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ServiceDay {
    /// When the day began.
    #[schemars(with = "String")]
    pub since: Timestamp,
    /// For how long every replica was sampled.
    pub sampled_seconds: u32,
    /// The most that any replica used.
    pub peak: Quantity,
    /// A replica's mean CPU use over that time. Absent if part of it had no reading of CPU.
    #[serde(skip_serializing_if = "is_default")]
    pub cpu: Option<Quantity>,
    /// Whether a replica ran out of memory.
    #[serde(skip_serializing_if = "is_default")]
    pub killed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GrowthCeiling {
    /// The most that the request may grow to.
    pub request: Quantity,
    /// When that was found.
    #[schemars(with = "String")]
    pub since: Timestamp,
}

impl ContainerRecord {
    pub fn largest(&self) -> Option<Quantity> {
        self.peaks.iter().copied().max().max(self.running_peak)
    }

    /// Whether each of the last four peaks is over 5% above the one before, as a leak's are.
    pub fn is_rising(&self) -> bool {
        let rises = |pair: &[Quantity]| pair[1] > pair[0].scale(21, 20);
        self.peaks.last_chunk::<4>().is_some_and(|last| last.windows(2).all(rises))
    }
}

/// A summary for people. No size is taken from it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RecordStatus {
    /// The group in one line.
    pub group: String,
    /// How many runs have a peak.
    pub runs: u32,
    /// The containers' largest peaks, added up.
    pub peak: String,
    /// How often a container ran out of memory.
    pub kills: u32,
    /// The memory request and limit that the pod's author gave it.
    pub asked: String,
    /// Those that the next pod gets or, under Advise, would get under Auto.
    pub next: String,
    /// The CPU request that the next pod gets under Full, if that is less than its author's.
    #[serde(skip_serializing_if = "is_default")]
    pub cpu_under_full: String,
    /// What keeps it from growing, or what else deserves a look.
    pub note: String,
    /// When a pod of the group was last seen, to the day. After 30 days the record is deleted.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>")]
    pub last_seen: Option<Timestamp>,
    /// The latest kills, so that none is counted twice.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Vec<String>")]
    pub kill_ids: Vec<Str>,
    /// The last five pods that ran out of memory, oldest first. podberth explain shows them.
    #[serde(skip_serializing_if = "is_default")]
    pub killed_pods: Vec<KilledPod>,
    /// The kills that no larger pod has made good yet.
    #[serde(skip_serializing_if = "is_default")]
    pub awaiting_retry: u32,
    /// The last 30 days, for podberth savings.
    #[serde(skip_serializing_if = "is_default")]
    pub days: Vec<DayTotals>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct KilledPod {
    /// The pod's name.
    pub pod: String,
    /// The container that ran out of memory.
    pub container: String,
    /// Whether the pod was evicted, and not killed by the kernel.
    pub evicted: bool,
    /// When that was.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// The container's memory as its author gave it.
    pub asked: AskedMemory,
    /// The same as the pod got it.
    pub given: AskedMemory,
    /// The most that it was seen to use.
    #[serde(skip_serializing_if = "is_default")]
    pub peak: Option<Quantity>,
    /// The container's request and limit in a pod that was created just after.
    pub next: String,
}

impl SizeRecord {
    /// Release 0.3.0 wrote no `asked` in an entry. It has the whole pod's in `status.asked`, as
    /// "1Gi" for a request that is the limit too, or else as "1Gi/2Gi" or "1Gi/none".
    pub fn take_asked_from_status(&mut self) {
        let entries = &mut self.spec.containers;
        let text = &self.status.asked;
        if text.is_empty() || entries.iter().any(|entry| entry.asked.is_some()) {
            return;
        }
        let (request, limit) = text.split_once('/').unwrap_or((text, text));
        let asked = AskedMemory {
            request: request.parse().ok(),
            limit: limit.parse().ok(),
            whole_pod: true,
        };
        entries.iter_mut().for_each(|entry| entry.asked = Some(asked));
    }
}

impl RecordSpec {
    pub fn check(&self) -> Result<(), String> {
        let SizeGroup { labels, annotations, owner, pod, image } = &self.group;
        let has_keys = !labels.is_empty() || !annotations.is_empty();
        let ways = [has_keys, !owner.is_empty(), !pod.is_empty(), !image.is_empty()];
        if ways.into_iter().filter(|is_given| *is_given).count() != 1 {
            return Err("spec.group: give labels and annotations, or owner, or pod".to_owned());
        }
        if self.containers.len() > MAX_CONTAINERS {
            return Err(format!("spec.containers: the limit is {MAX_CONTAINERS}"));
        }
        for (index, container) in self.containers.iter().enumerate() {
            let ContainerRecord { name, peaks, running_peak, killed_at, evicted_at, .. } =
                container;
            let mut amounts = peaks.iter().chain(running_peak).chain(killed_at).chain(evicted_at);
            if name.is_empty() || name.len() > 63 {
                return Err(format!("spec.containers[{index}].name: give a container's name"));
            } else if peaks.len() > MAX_PEAKS {
                return Err(format!("spec.containers[{index}].peaks: the limit is {MAX_PEAKS}"));
            } else if container.cpu.len() > MAX_PEAKS {
                return Err(format!("spec.containers[{index}].cpu: the limit is {MAX_PEAKS}"));
            } else if container.cpu.iter().any(|mean| *mean < Quantity::ZERO) {
                return Err(format!("spec.containers[{index}].cpu: no mean can be negative"));
            } else if amounts.any(|amount| *amount <= Quantity::ZERO) {
                return Err(format!("spec.containers[{index}]: each amount must be above zero"));
            }
        }
        Ok(())
    }
}
