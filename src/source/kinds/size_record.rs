//! SizeRecords.

use crate::k8s::{json::decode_value, meta::Key};
use crate::policy::{API_VERSION, size_record::SizeRecord};
use crate::source::kind::{Flaw, Keep::All, Kind, Need, pruned};
use crate::source::store::Store;

pub static KIND: Kind = Kind {
    name: "SizeRecord",
    api_version: API_VERSION,
    is_namespaced: true,
    need: Need::Optional(|store| store.view.size_records.keys().cloned().collect()),
    snapshot: &[("spec", All), ("status", All)],
    set,
};

pub fn read(json: &str) -> Result<SizeRecord, String> {
    let mut record: SizeRecord = decode_value(&pruned(Some(json))?.unwrap_or_default())?;
    record.spec.check()?;
    record.take_asked_from_status();
    Ok(record)
}

fn set(store: &mut Store, key: &Key, json: Option<&str>) -> Result<(), Flaw> {
    let record = json.map(read).transpose()?;
    store.view.size_records.set(key, record.as_ref().map(|record| &record.spec));
    store.view_changed();
    if let (Some(workloads), Some(record)) = (&mut store.workloads, record) {
        workloads.size_records.insert(key.clone(), record);
    }
    Ok(())
}
