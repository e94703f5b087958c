//! Totals of scores, in all and by the length of the input.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::{Value, json};

use super::{Outcome, Score};
use crate::Schema;

/// Each band of lengths ends at twice the one before.
const FIRST_BAND_END: u64 = 2000;

const OUTCOMES: [(Outcome, &str); 6] = [
    (Outcome::Right, "right"),
    (Outcome::Wrong, "wrong"),
    (Outcome::Undecided, "undecided"),
    (Outcome::Invalid, "invalid"),
    (Outcome::Unreadable, "unreadable"),
    (Outcome::Incomplete, "incomplete"),
];

/// It displays as a table.
pub struct Summary {
    schema: Schema,
    column: String,
    all: Totals,
    /// By the length at which the band ends.
    bands: BTreeMap<u64, Totals>,
}

#[derive(Default)]
struct Totals {
    rows: u64,
    outcomes: [u64; OUTCOMES.len()],
    compiles: u64,
    /// For launch bounds, shared memory, barriers and all three: how many rows agree, and how many can be compared.
    schedule: [(u64, u64); 4],
    /// How many right answers have each size, in hundredths of their reference's.
    sizes: BTreeMap<u64, u64>,
}

fn share(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

impl Totals {
    fn add(&mut self, score: &Score) {
        self.rows += 1;
        self.outcomes[score.verdict as usize] += 1;
        self.compiles += u64::from(score.compiles);
        let parts = [&score.launch_bounds, &score.shared_memory, &score.barriers];
        let [bounds, shared, barriers] = parts.map(|it| (!it.is_empty()).then(|| it == "same"));
        let all = [bounds, shared, barriers].into_iter().flatten().reduce(|a, b| a && b);
        for ((agreeing, compared), agrees) in self.schedule.iter_mut().zip([bounds, shared, barriers, all]) {
            *agreeing += u64::from(agrees == Some(true));
            *compared += u64::from(agrees.is_some());
        }
        if let Some(ratio) = share(score.size, score.reference_size).filter(|_| score.verdict == Outcome::Right) {
            *self.sizes.entry((ratio * 100.0).round() as u64).or_default() += 1;
        }
    }

    fn accuracy(&self) -> Option<f64> {
        share(self.outcomes[Outcome::Right as usize], self.rows - self.outcomes[Outcome::Incomplete as usize])
    }

    fn agreement(&self) -> [Option<f64>; 4] {
        self.schedule.map(|(agreeing, compared)| share(agreeing, compared))
    }

    /// By nearest rank.
    fn size(&self, percentile: u64) -> Option<f64> {
        let (rank, mut seen) = ((self.sizes.values().sum::<u64>() * percentile).div_ceil(100), 0);
        let reaches = |(&hundredths, &count): (&u64, &u64)| {
            seen += count;
            (seen >= rank).then_some(hundredths as f64 / 100.0)
        };
        self.sizes.iter().find_map(reaches)
    }

    /// Adds its figures to an object.
    fn describe(&self, mut object: Value) -> Value {
        object["rows"] = json!(self.rows);
        OUTCOMES.iter().for_each(|&(outcome, name)| object[name] = json!(self.outcomes[outcome as usize]));
        (object["compile_rate"], object["accuracy"]) = (json!(share(self.compiles, self.rows)), json!(self.accuracy()));
        let [bounds, shared, barriers, all] = self.agreement();
        object["schedule"] =
            json!({ "launch_bounds": bounds, "shared_memory": shared, "barriers": barriers, "all": all });
        object["size"] = json!({ "median": self.size(50), "p90": self.size(90) });
        object
    }

    /// Each figure's label and text.
    fn cells(&self) -> Vec<(&'static str, String)> {
        let percent = |share: Option<f64>| share.map_or("-".into(), |it| format!("{:.1}%", it * 100.0));
        let ratio = |percentile| self.size(percentile).map_or("-".into(), |it| format!("{it:.2}"));
        let mut cells = vec![("rows", self.rows.to_string())];
        cells.extend(OUTCOMES.map(|(outcome, name)| (name, self.outcomes[outcome as usize].to_string())));
        cells.extend([
            ("compile rate", percent(share(self.compiles, self.rows))),
            ("accuracy", percent(self.accuracy())),
        ]);
        let labels = ["same launch bounds", "same shared memory", "same barriers", "same schedule"];
        cells.extend(labels.into_iter().zip(self.agreement().map(percent)));
        cells.extend([("size, median", ratio(50)), ("size, 90th percentile", ratio(90))]);
        cells
    }
}

impl Summary {
    pub(super) fn new(schema: Schema, column: &str) -> Self {
        Self { schema, column: column.into(), all: Totals::default(), bands: BTreeMap::new() }
    }

    pub(super) fn add(&mut self, score: &Score) {
        self.all.add(score);
        let end = (score.input_length / FIRST_BAND_END + 1).next_power_of_two() * FIRST_BAND_END;
        self.bands.entry(end).or_default().add(score);
    }

    pub fn to_json(&self) -> Value {
        let band = |(&end, totals): (&u64, &Totals)| totals.describe(json!({ "from": band_start(end), "below": end }));
        let mut summary = self.all.describe(json!({ "schema": self.schema.name(), "column": self.column }));
        summary["by_input_length"] = self.bands.iter().map(band).collect();
        summary
    }
}

fn band_start(end: u64) -> u64 {
    if end == FIRST_BAND_END { 0 } else { end / 2 }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let bands = self.bands.iter().map(|(&end, it)| (format!("{}-{}k", band_start(end) / 1000, end / 1000), it));
        let columns = [("all".into(), &self.all)].into_iter().chain(bands);
        let columns: Vec<_> = columns.map(|(title, totals)| (title, totals.cells())).collect();
        write!(f, "{:<21}", "input characters")?;
        columns.iter().try_for_each(|(title, _)| write!(f, " {title:>9}"))?;
        let (_, first_column) = &columns[0];
        for (line, (label, _)) in first_column.iter().enumerate() {
            write!(f, "\n{label:<21}")?;
            for (_, cells) in &columns {
                let (_, value) = &cells[line];
                write!(f, " {value:>9}")?;
            }
        }
        Ok(())
    }
}
