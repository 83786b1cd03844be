//! A shard's graphs and labels as NumPy arrays, one graph after another.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::File;
use std::io::Cursor;
use std::path::Path;

use itertools::Itertools;
use ndarray::{Array1, Array2, ArrayView1, ArrayView2, arr0};
use ndarray_npy::{NpzReader, NpzWriter};
use oa_analysis::Task;
use oa_core::format::FORMAT;
use oa_core::status::Status;
use oa_search::orders::in_own_order;
use rustc_hash::FxHashSet;

use super::graph::{FEATURES, Graph, fates};
use crate::label::{Decision, Record, Regret};

#[derive(Default)]
struct Arrays {
    features: Vec<[f32; FEATURES]>,
    interference: Vec<[i32; 2]>,
    affinity: Vec<[i32; 2]>,
    integers: BTreeMap<&'static str, Vec<i64>>,
    numbers: BTreeMap<&'static str, Vec<f64>>,
    /// Lines of UTF-8, since NumPy's strings are all as long as the longest.
    texts: BTreeMap<&'static str, String>,
}

pub fn encode(lines: &[String]) -> Result<Vec<u8>, Box<dyn Error>> {
    let arrays = Arrays::of(lines)?;
    let mut file = NpzWriter::new_compressed(Cursor::new(Vec::new()));
    file.add_array("format", &arr0(FORMAT))?;
    file.add_array("features", &ArrayView2::from(&arrays.features[..]))?;
    file.add_array("interference", &ArrayView2::from(&arrays.interference[..]))?;
    file.add_array("affinity", &ArrayView2::from(&arrays.affinity[..]))?;
    arrays
        .integers
        .iter()
        .try_for_each(|(&name, column)| file.add_array(name, &ArrayView1::from(column)))?;
    arrays
        .numbers
        .iter()
        .try_for_each(|(&name, column)| file.add_array(name, &ArrayView1::from(column)))?;
    for (&name, text) in &arrays.texts {
        file.add_array(name, &ArrayView1::from(text.as_bytes()))?;
    }
    Ok(file.finish()?.into_inner())
}

/// Compares numbers, since the bytes depend on the compressor.
pub fn verify(path: &Path, lines: &[String]) -> Result<(), Box<dyn Error>> {
    let (arrays, mut file) = (Arrays::of(lines)?, NpzReader::new(File::open(path)?)?);
    let expect = |name: &str, holds: bool| {
        if holds {
            Ok(())
        } else {
            Err(format!("`{name}` does not fit the records"))
        }
    };
    let features: Array2<f32> = file.by_name("features")?;
    expect(
        "features",
        features == ArrayView2::from(&arrays.features[..]),
    )?;
    for (name, edges) in [
        ("interference", &arrays.interference),
        ("affinity", &arrays.affinity),
    ] {
        let stored: Array2<i32> = file.by_name(name)?;
        expect(name, stored == ArrayView2::from(&edges[..]))?;
    }
    for (name, column) in &arrays.integers {
        let stored: Array1<i64> = file.by_name(name)?;
        expect(name, stored.iter().eq(column))?;
    }
    for (name, column) in &arrays.numbers {
        let stored: Array1<f64> = file.by_name(name)?;
        let known = |number: &f64| Some(*number).filter(|number| !number.is_nan());
        expect(name, stored.iter().map(known).eq(column.iter().map(known)))?;
    }
    // Sets from release 0.1.0 have none.
    let stored_names = file.names()?;
    if arrays
        .texts
        .keys()
        .any(|name| stored_names.iter().any(|own| own == name))
    {
        for (name, text) in &arrays.texts {
            let stored: Array1<u8> = file.by_name(name)?;
            expect(name, stored.iter().eq(text.as_bytes()))?;
        }
    }
    Ok(())
}

impl Arrays {
    fn of(lines: &[String]) -> Result<Self, String> {
        let mut arrays = Self::default();
        arrays.mark_offsets();
        lines
            .iter()
            .try_for_each(|line| arrays.add(&Record::parse(line)?))?;
        Ok(arrays)
    }

    fn integers(&mut self, name: &'static str, more: impl IntoIterator<Item = i64>) {
        self.integers.entry(name).or_default().extend(more);
    }

    /// What is not known is NaN.
    fn numbers(&mut self, name: &'static str, more: impl IntoIterator<Item = Option<f64>>) {
        self.numbers
            .entry(name)
            .or_default()
            .extend(more.into_iter().map(|number| number.unwrap_or(f64::NAN)));
    }

    fn line(&mut self, name: &'static str, line: &str) {
        self.texts.entry(name).or_default().extend([line, "\n"]);
    }

    fn mark_offsets(&mut self) {
        self.integers("node_offsets", [self.features.len() as i64]);
        self.integers("interference_offsets", [self.interference.len() as i64]);
        self.integers("affinity_offsets", [self.affinity.len() as i64]);
    }

    fn add(&mut self, record: &Record) -> Result<(), String> {
        let (instance, solution) = record.open()?;
        let ordered = solution
            .allocation
            .as_deref()
            .map(|own| in_own_order(&instance, own));
        let instance = ordered.as_ref().map_or(&instance, |own| &own.0);
        let (task, values) = (
            Task::new(&instance.target, &instance.program),
            &instance.program.values,
        );
        let graph = Graph::new(&task);
        let nodes = |pair: &[oa_core::program::Value; 2]| pair.map(|value| value.as_u32() as i32);
        self.features
            .extend(values.keys().map(|value| graph.features[value]));
        self.interference
            .extend(graph.interference.iter().flatten().map(nodes));
        self.affinity.extend(
            graph
                .affinities
                .iter()
                .map(|affinity| nodes(&affinity.values)),
        );
        self.numbers(
            "affinity_weight",
            graph
                .affinities
                .iter()
                .map(|affinity| Some(affinity.weight.into())),
        );
        self.integers(
            "affinity_distance",
            graph.affinities.iter().map(|affinity| affinity.offset),
        );
        self.mark_offsets();

        self.texts.entry("names").or_default();
        for value in values.values() {
            self.line("names", &value.name);
        }
        self.line("hash", &record.hash);
        self.integers("has_interference", [graph.interference.is_some().into()]);
        self.integers(
            "status",
            Status::ALL
                .iter()
                .position(|&status| status == solution.status)
                .map(|code| code as i64),
        );
        self.integers("split", [record.split as i64]);
        self.numbers("cost", [record.cost]);
        self.numbers("lower_bound", [record.lower_bound]);

        let fates = ordered
            .as_ref()
            .map(|(_, allocation)| fates(&task, solution.problem.kind, allocation));
        let fates = values
            .keys()
            .map(|value| fates.as_ref().map(|fates| fates[value]))
            .collect_vec();
        let locations = fates
            .iter()
            .map(|fate| fate.and_then(|fate| fate.first_location));
        self.integers(
            "register_file",
            locations
                .clone()
                .map(|at| at.map_or(-1, |at| at.file.as_u32().into())),
        );
        self.integers(
            "register",
            locations
                .clone()
                .map(|at| at.map_or(-1, |at| at.start.into())),
        );
        self.integers(
            "width",
            locations.map(|at| at.map_or(-1, |at| at.width.into())),
        );
        // As for regrets, values that parameters join are spilled together.
        let webs = instance.program.parameter_webs().into_labeling();
        let members = webs.iter().zip(&fates);
        let spilled: FxHashSet<_> = members
            .clone()
            .filter(|(_, fate)| fate.is_some_and(|own| own.is_spilled))
            .map(|(web, _)| web)
            .collect();
        self.integers(
            "spilled",
            members.map(|(web, fate)| fate.map_or(-1, |_| spilled.contains(&web).into())),
        );

        let regrets = record
            .regret
            .iter()
            .flatten()
            .into_group_map_by(|regret| regret.value.as_str());
        for (name, decision) in [
            ("bank_regret", Decision::Bank),
            ("spill_regret", Decision::Spill),
        ] {
            self.numbers(
                name,
                values
                    .values()
                    .map(|value| cheapest_other(regrets.get(value.name.as_str())?, decision)),
            );
        }
        Ok(())
    }
}

/// Infinite if no other choice is feasible.
fn cheapest_other(regrets: &[&Regret], decision: Decision) -> Option<f64> {
    let mut choices = regrets
        .iter()
        .filter(|regret| regret.decision == decision)
        .peekable();
    choices.peek()?;
    let others = choices.filter(|regret| !regret.chosen);
    let least = |bound: fn(&Regret) -> Option<f64>| {
        others
            .clone()
            .filter_map(|regret| bound(regret))
            .fold(f64::INFINITY, f64::min)
    };
    Some(least(|regret| regret.at_most)).filter(|&most| most == least(|regret| regret.at_least))
}
