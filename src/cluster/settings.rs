//! The flags that change a decision.

use std::{path::PathBuf, sync::Arc};

use wildmatch::WildMatch;

use crate::k8s::well_known::{Conventions, any_glob};
use crate::machine::catalogue::Catalogue;

/// The flags that change a decision. Give every command the ones that the webhook has.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Decision")]
pub struct Settings {
    /// Leave the pods of these namespaces alone, as in kube-system (repeatable)
    #[arg(long = "system-namespace", value_name = "GLOB", value_parser = glob)]
    pub system_namespaces: Vec<WildMatch>,
    /// The namespace that podberth runs in, which is a system namespace
    #[arg(long, value_name = "NAME", env = "POD_NAMESPACE", default_value = "podberth")]
    pub own_namespace: String,
    #[command(flatten)]
    pub conventions: Conventions,
    /// Pools of such a name may get a node of any size, so their pods are not clamped (repeatable)
    #[arg(long = "open-ended-pool", value_name = "GLOB", value_parser = any_glob)]
    pub open_ended_pools: Vec<WildMatch>,
    /// Honour the namespace annotations of PodTolerationRestriction, PodNodeSelector and OpenShift
    #[arg(long)]
    pub legacy_annotations: bool,
    /// More instance types, as `aws`, `az` or `gcloud` lists them in JSON (repeatable)
    #[arg(long = "catalog", value_name = "FILE")]
    pub catalog_files: Vec<PathBuf>,
    /// The built-in types, and those of the files once they are read.
    #[arg(skip)]
    pub catalogue: Arc<Catalogue>,
}

pub fn glob(pattern: &str) -> Result<WildMatch, String> {
    let is_legal = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'*' | b'?');
    (pattern.bytes().all(is_legal).then(|| WildMatch::new(pattern)))
        .ok_or_else(|| "give one namespace name, in which * and ? are wildcards".to_owned())
}

impl Settings {
    pub fn is_system(&self, namespace: &str) -> bool {
        namespace == "kube-system"
            || namespace == self.own_namespace
            || self.system_namespaces.iter().any(|glob| glob.matches(namespace))
    }
}
