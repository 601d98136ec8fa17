//! An audit on a sample of one contract's transactions.

use std::sync::Arc;

use gaswise_engine::{Fixing, Fork, Options};
use gaswise_schemas::{
    report::{Consent, Report},
    usage::{DailySaving, Sample},
};
use gaswise_workload::{ForgeSettings, ReadError, Workload};

/// Only edits that gaswise would apply count, so this audit works out the patch.
pub fn measure_on(sample: &Sample, options: &mut Options) -> Result<(), ReadError> {
    let mut workload = Workload::new(Fork::default(), Some(sample.of.chain_id));
    for call in sample.calls.iter().rev() {
        workload.read(&mut call.record.as_bytes(), &ForgeSettings::default())?;
    }
    workload.credited = vec![sample.of.address];
    options.workload = Some(Arc::new(workload));
    options.fixing = Fixing::Patch;
    options.profile = true;
    // The sample counts what a tradeoff costs. Other than behind a proxy, edited code is a new
    // deployment, whose storage is free to move.
    options.allow = vec![Consent::Tradeoff];
    options.allow.extend((!sample.of.is_proxy).then_some(Consent::Layout));
    Ok(())
}

pub fn saving(sample: &Sample, report: &Report) -> Option<DailySaving> {
    let gas = report.summary.workload?;
    Some(sample.measurement(gas.before.saturating_sub(gas.after)).over(sample.usage))
}
