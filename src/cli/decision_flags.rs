//! The flags that change a decision, which most commands share.

use std::{convert::Infallible, path::PathBuf};

use wildmatch::WildMatch;

use crate::cluster::settings::{Settings, namespace_glob};
use crate::k8s::Str;
use crate::k8s::well_known::{Conventions, label_key};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Decision")]
pub struct DecisionFlags {
    /// Leave the pods of these namespaces alone, as in kube-system (repeatable)
    #[arg(long = "system-namespace", value_name = "GLOB", value_parser = namespace_glob)]
    system_namespaces: Vec<WildMatch>,
    /// The namespace that podberth runs in, which is a system namespace [default: podberth]
    #[arg(long, value_name = "NAME", env = "POD_NAMESPACE")]
    own_namespace: Option<String>,
    /// Treat taints with such a key as transient, like not-ready (repeatable)
    #[arg(long = "transient-taint", value_name = "GLOB", value_parser = any_glob)]
    transient_taints: Vec<WildMatch>,
    /// This label also names a node's pool (repeatable)
    #[arg(long = "pool-label", value_name = "KEY", value_parser = label_key)]
    pool_labels: Vec<Str>,
    /// Pools of such a name may get a node of any size, so their pods' requests are not lowered to fit (repeatable)
    #[arg(long = "open-ended-pool", value_name = "GLOB", value_parser = any_glob)]
    open_ended_pools: Vec<WildMatch>,
    /// Honour the namespace annotations of PodTolerationRestriction, PodNodeSelector and OpenShift
    #[arg(long)]
    legacy_annotations: bool,
    /// More instance types, as `aws`, `az` or `gcloud` lists them in JSON (repeatable)
    #[arg(long = "catalog", value_name = "FILE")]
    catalog_files: Vec<PathBuf>,
}

fn any_glob(pattern: &str) -> Result<WildMatch, Infallible> {
    Ok(WildMatch::new(pattern))
}

impl DecisionFlags {
    pub fn settings(&self) -> Settings {
        let flags = self.clone();
        Settings {
            system_namespaces: flags.system_namespaces,
            own_namespace: flags.own_namespace,
            conventions: Conventions {
                transient_taints: flags.transient_taints,
                pool_labels: flags.pool_labels,
            },
            open_ended_pools: flags.open_ended_pools,
            legacy_annotations: flags.legacy_annotations,
            catalog_files: flags.catalog_files,
            catalogue: Default::default(),
        }
    }
}
