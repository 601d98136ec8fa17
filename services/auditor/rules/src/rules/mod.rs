//! The rules: one file each, whose doc comment is its page in the manual.

use crate::{Program, finding::Draft};

/// One kind of waste, and how to find it.
#[derive(Debug)]
pub struct Rule {
    pub name: &'static str,
    /// The knowledge-base entry, such as `1.2`.
    pub pattern: &'static str,
    doc: &'static str,
    pub(crate) check: for<'p> fn(&'p Program) -> Vec<Draft<'p>>,
}

impl Rule {
    /// The first paragraph of its documentation, on one line.
    pub fn summary(&self) -> String {
        let lines = self.doc.lines().map(str::trim).take_while(|line| !line.is_empty());
        lines.collect::<Vec<_>>().join(" ")
    }

    /// What it finds and why, with a before and after, in Markdown.
    pub fn documentation(&self) -> String {
        self.doc.lines().flat_map(|line| [line.strip_prefix(' ').unwrap_or(line), "\n"]).collect()
    }
}

/// Declares the file's rule, which its function `check` carries out.
macro_rules! rule {
    ($(#[doc = $doc:literal])+ $name:literal, $pattern:literal) => {
        $(#[doc = $doc])+
        pub const RULE: super::Rule =
            super::Rule { name: $name, pattern: $pattern, doc: concat!($($doc, "\n"),+), check };
    };
}

mod adjacent_loops;
mod bit_count;
mod checked_arithmetic;
mod condition_order;
mod constant_table;
mod constant_variable;
mod copy_and_write_back;
mod dead_store;
mod default_value;
mod eager_load;
mod finished_search;
mod full_copy;
mod helper_accumulator;
mod idle_write;
mod immutable_variable;
mod implementation_lookup;
mod joint_packing;
mod linked_library;
mod loop_accumulator;
mod loop_counter;
mod loop_invariant;
mod mapping_merge;
mod memory_parameter;
mod mirrored_variable;
mod needless_getter;
mod optimizer_off;
mod optimizer_runs;
mod public_function;
mod read_after_write;
mod repeated_check;
mod repeated_computation;
mod repeated_in_callee;
mod repeated_in_helper;
mod repeated_in_modifier;
mod repeated_lookup;
mod repeated_storage_read;
mod repeated_write;
mod round_trip_cast;
mod safe_math;
mod self_call;
mod small_integer;
mod split_store;
mod state_packing;
mod storage_copy;
mod storage_length_in_loop;
mod struct_packing;
mod transient_lock;
mod unused_result;
mod zero_addend;
mod zero_one_lock;

/// Of two findings that conflict, that of the earlier rule is likely to save more.
static RULES: &[Rule] = &[
    optimizer_off::RULE,
    optimizer_runs::RULE,
    constant_variable::RULE,
    immutable_variable::RULE,
    constant_table::RULE,
    mirrored_variable::RULE,
    transient_lock::RULE,
    zero_one_lock::RULE,
    mapping_merge::RULE,
    joint_packing::RULE,
    state_packing::RULE,
    struct_packing::RULE,
    linked_library::RULE,
    idle_write::RULE,
    helper_accumulator::RULE,
    bit_count::RULE,
    zero_addend::RULE,
    eager_load::RULE,
    condition_order::RULE,
    storage_copy::RULE,
    copy_and_write_back::RULE,
    memory_parameter::RULE,
    public_function::RULE,
    self_call::RULE,
    repeated_check::RULE,
    dead_store::RULE,
    unused_result::RULE,
    repeated_in_modifier::RULE,
    repeated_in_helper::RULE,
    repeated_in_callee::RULE,
    repeated_computation::RULE,
    implementation_lookup::RULE,
    loop_accumulator::RULE,
    repeated_write::RULE,
    split_store::RULE,
    storage_length_in_loop::RULE,
    loop_invariant::RULE,
    repeated_storage_read::RULE,
    read_after_write::RULE,
    repeated_lookup::RULE,
    default_value::RULE,
    finished_search::RULE,
    small_integer::RULE,
    round_trip_cast::RULE,
    safe_math::RULE,
    checked_arithmetic::RULE,
    loop_counter::RULE,
    adjacent_loops::RULE,
    needless_getter::RULE,
    full_copy::RULE,
];

pub fn rules() -> impl Iterator<Item = &'static Rule> {
    RULES.iter()
}
