//! What ties a pod to its size, so that it cannot live with less. A new setting or owner is one row.

use super::meta::{Meta, annotation};

/// What a bare number means in a setting.
#[derive(Clone, Copy)]
pub enum BareNumber {
    Bytes,
    MiB,
    /// Where programs or their versions differ. Nobody gives a program less than one MiB.
    BytesOrMiB,
    GiB,
    /// Hexadecimal bytes.
    Hex,
    /// PostgreSQL's pages of 8 KiB.
    Pages,
    /// A share of the container's limit.
    Percent,
}

use BareNumber::{Bytes, BytesOrMiB, GiB, Hex, MiB, Pages, Percent};

pub const HEAP_PERCENT: &str = "-XX:MaxRAMPercentage";

/// The flags, variables and properties that tell a program how much memory to use.
pub const MEMORY_SETTINGS: &[(&str, BareNumber)] = &[
    // Java
    ("-Xmx", Bytes),
    ("-Xms", Bytes),
    ("-XX:MaxHeapSize", Bytes),
    ("-XX:MaxRAM", Bytes),
    ("-XX:MaxDirectMemorySize", Bytes),
    (HEAP_PERCENT, Percent),
    ("-XX:InitialRAMPercentage", Percent),
    // Go, Node.js and .NET
    ("GOMEMLIMIT", Bytes),
    ("--max-old-space-size", MiB),
    ("--max_old_space_size", MiB),
    ("--max-old-space-size-percentage", Percent),
    ("DOTNET_GCHeapHardLimit", Hex),
    ("COMPlus_GCHeapHardLimit", Hex),
    // Dask counts bytes, and memcached MiB.
    ("--memory-limit", BytesOrMiB),
    // Ray, Spark and Flink. Redpanda and ScyllaDB also take --memory.
    ("--memory", Bytes),
    ("--object-store-memory", Bytes),
    ("SPARK_EXECUTOR_MEMORY", BytesOrMiB),
    ("SPARK_DRIVER_MEMORY", BytesOrMiB),
    ("SPARK_WORKER_MEMORY", BytesOrMiB),
    ("SPARK_DAEMON_MEMORY", BytesOrMiB),
    ("--executor-memory", MiB),
    ("--driver-memory", MiB),
    ("spark.driver.memory", MiB),
    ("taskmanager.memory.process.size", Bytes),
    ("jobmanager.memory.process.size", Bytes),
    // Redis, MongoDB, MySQL, PostgreSQL, Cassandra and VictoriaMetrics
    ("--maxmemory", Bytes),
    ("--wiredTigerCacheSizeGB", GiB),
    ("--innodb-buffer-pool-size", Bytes),
    ("--innodb_buffer_pool_size", Bytes),
    ("shared_buffers", Pages),
    ("MAX_HEAP_SIZE", Bytes),
    ("-memory.allowedBytes", Bytes),
    // SQL Server, YugabyteDB and Kudu, Druid, Solr
    ("MSSQL_MEMORY_LIMIT_MB", MiB),
    ("--memory_limit_hard_bytes", Bytes),
    ("DRUID_XMX", Bytes),
    ("SOLR_HEAP", Bytes),
];

enum Sign {
    Controller(&'static str),
    Label(&'static str, &'static str),
    /// On a pod whose controller is an operator.
    OperatorsAnnotation(&'static str),
}

const GUEST: &str = "its virtual machine's size is fixed outside the pod";
const OWNERS: [(Sign, &str); 3] = [
    (Sign::Controller("VirtualMachineInstance"), GUEST),
    (Sign::Label("kubevirt.io", "virt-launcher"), GUEST),
    (
        Sign::OperatorsAnnotation(annotation::LAST_APPLIED),
        "its operator compares it with what it applied, and would recreate it for ever",
    ),
];

/// Why the pod's size is its owner's alone to change.
pub fn fixed_by_owner(meta: &Meta) -> Option<&'static str> {
    let controller = meta.controller();
    let is_shown = |sign: &Sign| match sign {
        Sign::Controller(kind) => controller.is_some_and(|owner| owner.kind == *kind),
        Sign::Label(key, value) => meta.labels.get(key).is_some_and(|own| own == value),
        Sign::OperatorsAnnotation(key) => {
            meta.annotations.get(key).is_some()
                && controller.is_some_and(|owner| owner.api_version.contains('.'))
        }
    };
    OWNERS.iter().find(|(sign, _)| is_shown(sign)).map(|(_, why)| *why)
}

/// The name of the Vertical Pod Autoscaler that has set the pod's size.
pub fn vertical_autoscaler(meta: &Meta) -> Option<&str> {
    // "Pod resources updated by NAME: container 0: memory request"
    let updates = meta.annotations.get(annotation::VPA_UPDATES)?;
    let rest = updates.strip_prefix("Pod resources updated by ").unwrap_or(updates);
    rest.split(':').next()
}
