//! Compute Engine's machine types, from its naming rule: a series, a ratio of memory, and the vCPUs.

use serde_json::Value;

use super::instance_type::{Cloud, InstanceType};

/// The family, hundredths of a GiB for each vCPU, and the vCPUs. `128=864` is a size whose GiB break
/// the ratio.
const FAMILIES: &[(&str, u32, &str)] = &[
    ("e2-standard", 400, "2 4 8 16 32"),
    ("e2-highmem", 800, "2 4 8 16"),
    ("e2-highcpu", 100, "2 4 8 16 32"),
    ("n1-standard", 375, "1 2 4 8 16 32 64 96"),
    ("n1-highmem", 650, "2 4 8 16 32 64 96"),
    ("n1-highcpu", 90, "2 4 8 16 32 64 96"),
    ("n2-standard", 400, "2 4 8 16 32 48 64 80 96 128"),
    ("n2-highmem", 800, "2 4 8 16 32 48 64 80 96 128=864"),
    ("n2-highcpu", 100, "2 4 8 16 32 48 64 80 96"),
    ("n2d-standard", 400, "2 4 8 16 32 48 64 80 96 128 224"),
    ("n2d-highmem", 800, "2 4 8 16 32 48 64 80 96"),
    ("n2d-highcpu", 100, "2 4 8 16 32 48 64 80 96 128 224"),
    ("n4-standard", 400, "2 4 8 16 32 48 64 80"),
    ("n4-highmem", 800, "2 4 8 16 32 48 64 80"),
    ("n4-highcpu", 200, "2 4 8 16 32 48 64 80"),
    ("t2a-standard", 400, "1 2 4 8 16 32 48"),
    ("t2d-standard", 400, "1 2 4 8 16 32 48 60"),
    ("c2-standard", 400, "4 8 16 30 60"),
    ("c2d-standard", 400, "2 4 8 16 32 56 112"),
    ("c2d-highmem", 800, "2 4 8 16 32 56 112"),
    ("c2d-highcpu", 200, "2 4 8 16 32 56 112"),
    ("c3-standard", 400, "4 8 22 44 88 176"),
    ("c3-highmem", 800, "4 8 22 44 88 176"),
    ("c3-highcpu", 200, "4 8 22 44 88 176"),
    ("c3d-standard", 400, "4 8 16 30 60 90 180 360"),
    ("c3d-highmem", 800, "4 8 16 30 60 90 180 360"),
    ("c3d-highcpu", 200, "4 8 16 30=59 60=118 90=177 180=354 360=708"),
    ("c4-standard", 375, "2=7 4 8 16 24 32 48 96 144 192 288"),
    ("c4-highmem", 775, "2=15 4 8 16 24 32 48 96 144 192 288"),
    ("c4-highcpu", 200, "2 4 8 16 24 32 48 96 144 192 288"),
    ("c4a-standard", 400, "1 2 4 8 16 32 48 64 72"),
    ("c4a-highmem", 800, "1 2 4 8 16 32 48 64 72"),
    ("c4a-highcpu", 200, "1 2 4 8 16 32 48 64 72"),
    ("m1-ultramem", 0, "40=961 80=1922 160=3844"),
    ("m2-ultramem", 0, "208=5888 416=11776"),
    ("m2-megamem", 0, "416=5888"),
    ("m3-ultramem", 3050, "32 64 128"),
    ("m3-megamem", 1525, "64 128"),
];
const ARM_SERIES: [&str; 3] = ["t2a-", "c4a-", "n4a-"];
const SHARED_CORE: [(&str, u32); 3] = [("micro", 1), ("small", 2), ("medium", 4)];
/// vCPUs and L4 GPUs.
const G2: [(u32, u16); 8] = [(4, 1), (8, 1), (12, 1), (16, 1), (24, 2), (32, 1), (48, 4), (96, 8)];

fn machine(name: &str, cpus: u32, memory_mib: u32) -> InstanceType {
    let is_arm = ARM_SERIES.iter().any(|series| name.starts_with(series));
    InstanceType {
        cloud: Cloud::Gcp,
        name: name.into(),
        cpus,
        memory_mib,
        is_arm,
        ..InstanceType::default()
    }
}

pub fn built_in() -> Vec<InstanceType> {
    let mut all = Vec::new();
    for (family, ratio, sizes) in FAMILIES {
        for written in sizes.split(' ') {
            let mut numbers = written.split('=').filter_map(|number| number.parse::<u32>().ok());
            let cpus = numbers.next().unwrap_or(0);
            let mib = numbers.next().map_or((cpus * ratio * 1024 + 50) / 100, |gib| gib * 1024);
            all.push(machine(&format!("{family}-{cpus}"), cpus, mib));
        }
    }
    for (size, gib) in SHARED_CORE {
        all.push(InstanceType {
            shared_core: true,
            ..machine(&format!("e2-{size}"), 2, gib * 1024)
        });
    }
    for (cpus, gpus) in G2 {
        all.push(InstanceType {
            gpus,
            ..machine(&format!("g2-standard-{cpus}"), cpus, cpus * 4096)
        });
    }
    for gpus in [1, 2, 4, 8] {
        let count = u32::from(gpus);
        all.push(InstanceType {
            gpus,
            ..machine(&format!("a2-highgpu-{gpus}g"), 12 * count, 85 * 1024 * count)
        });
        all.push(InstanceType {
            gpus,
            ..machine(&format!("a2-ultragpu-{gpus}g"), 12 * count, 170 * 1024 * count)
        });
    }
    all
}

/// A custom type's name holds its size, as in n2-custom-8-20480.
pub fn custom(name: &str) -> Option<InstanceType> {
    let (series, size) = name.trim_end_matches("-ext").split_once("custom-")?;
    let (cpus, mib) = size.split_once('-')?;
    let shared_core = series == "e2-" && SHARED_CORE.iter().any(|(size, _)| *size == cpus);
    let cpus = if shared_core { 2 } else { cpus.parse().ok()? };
    let mib = mib.parse::<u32>().ok()?;
    let exists = ["", "e2-", "n1-", "n2-", "n2d-", "n4-", "n4d-", "n4a-"].contains(&series)
        && mib % 256 == 0;
    exists.then(|| InstanceType { shared_core, ..machine(name, cpus, mib) })
}

/// An item of `gcloud compute machine-types list`.
pub fn read(item: &Value) -> Option<InstanceType> {
    let number = |value: &Value| u32::try_from(value.as_u64()?).ok();
    let named =
        machine(item["name"].as_str()?, number(&item["guestCpus"])?, number(&item["memoryMb"])?);
    Some(InstanceType {
        is_arm: named.is_arm || item["architecture"] == "ARM64",
        shared_core: item["isSharedCpu"] == true,
        gpus: number(&item["accelerators"][0]["guestAcceleratorCount"])
            .unwrap_or(0)
            .try_into()
            .ok()?,
        ..named
    })
}
