//! Totals of scores, in all and by the length of the input.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::{Value, json};

use super::pass_rate::PassRates;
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
    /// The values of k for pass@k, unless they go by the number of answers.
    ks: Vec<u64>,
    all: Totals,
    /// By the length at which the band ends.
    bands: BTreeMap<u64, Totals>,
}

#[derive(Default)]
struct Totals {
    rows: u64,
    answers: u64,
    outcomes: [u64; OUTCOMES.len()],
    compiles: u64,
    proved: u64,
    passes: PassRates,
    /// The sums of BLEU, chrF and edit similarity, over the `compared` answers whose rows have a reference.
    likeness: [f64; 3],
    compared: u64,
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
        self.answers += 1;
        self.proved += u64::from(score.evidence == "proof");
        if score.reference_size > 0 {
            self.compared += 1;
            self.likeness
                .iter_mut()
                .zip([score.bleu, score.chrf, score.edit_similarity])
                .for_each(|(sum, it)| *sum += it);
        }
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

    fn add_row(&mut self, problem: &str, scores: &[Score]) {
        self.rows += 1;
        scores.iter().for_each(|it| self.add(it));
        let counted = scores.iter().filter(|it| it.verdict != Outcome::Incomplete);
        counted.for_each(|it| self.passes.add(problem, it.verdict == Outcome::Right));
    }

    /// The shares that are right, and right by proof.
    fn accuracy(&self) -> [Option<f64>; 2] {
        let counted = self.answers - self.outcomes[Outcome::Incomplete as usize];
        [self.outcomes[Outcome::Right as usize], self.proved].map(|it| share(it, counted))
    }

    fn text_metrics(&self) -> [Option<f64>; 3] {
        self.likeness.map(|sum| (self.compared > 0).then(|| sum / self.compared as f64))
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
    fn describe(&self, mut object: Value, ks: &[u64]) -> Value {
        object["rows"] = json!(self.rows);
        OUTCOMES.iter().for_each(|&(outcome, name)| object[name] = json!(self.outcomes[outcome as usize]));
        (object["answers"], object["compile_rate"]) = (json!(self.answers), json!(share(self.compiles, self.answers)));
        [object["accuracy"], object["proved"]] = self.accuracy().map(|it| json!(it));
        object["pass_at"] = ks.iter().map(|&k| (k.to_string(), json!(self.passes.at(k)))).collect();
        [object["bleu"], object["chrf"], object["edit_similarity"]] = self.text_metrics().map(|it| json!(it));
        let [bounds, shared, barriers, all] = self.agreement();
        object["schedule"] =
            json!({ "launch_bounds": bounds, "shared_memory": shared, "barriers": barriers, "all": all });
        object["size"] = json!({ "median": self.size(50), "p90": self.size(90) });
        object
    }

    /// Each figure's label and text.
    fn cells(&self, ks: &[u64]) -> Vec<(String, String)> {
        let percent = |share: Option<f64>| share.map_or("-".into(), |it| format!("{:.1}%", it * 100.0));
        let ratio = |percentile| self.size(percentile).map_or("-".into(), |it| format!("{it:.2}"));
        let mut cells = vec![("rows".into(), self.rows.to_string())];
        let mut add = |labels: &[&str], values: &[String]| {
            cells.extend(labels.iter().map(|it| it.to_string()).zip(values.iter().cloned()));
        };
        add(&OUTCOMES.map(|(_, name)| name), &OUTCOMES.map(|(it, _)| self.outcomes[it as usize].to_string()));
        add(&["compile rate"], &[percent(share(self.compiles, self.answers))]);
        add(&["accuracy", "right by proof"], &self.accuracy().map(percent));
        for &k in ks.iter().filter(|_| ks != [1]) {
            add(&[&format!("pass@{k}")], &[percent(self.passes.at(k))]);
        }
        add(
            &["same launch bounds", "same shared memory", "same barriers", "same schedule"],
            &self.agreement().map(percent),
        );
        add(&["size, median", "size, 90th percentile"], &[ratio(50), ratio(90)]);
        add(&["BLEU", "chrF", "edit similarity"], &self.text_metrics().map(percent));
        cells
    }
}

impl Summary {
    pub(super) fn new(schema: Schema, column: &str, ks: &[u64]) -> Self {
        Self { schema, column: column.into(), ks: ks.into(), all: Totals::default(), bands: BTreeMap::new() }
    }

    /// A row has at least one score. Neighbouring rows with one `problem` count as one for pass@k.
    pub(super) fn add(&mut self, problem: &str, scores: &[Score]) {
        self.all.add_row(problem, scores);
        let length = scores.first().map_or(0, |it| it.input_length);
        let end = (length / FIRST_BAND_END + 1).next_power_of_two() * FIRST_BAND_END;
        self.bands.entry(end).or_default().add_row(problem, scores);
    }

    fn ks(&self) -> Vec<u64> {
        let most = self.all.passes.most_answers().max(1);
        let usual = [1, 5, 10, 100].into_iter().filter(|&k| k < most).chain([most]);
        if self.ks.is_empty() { usual.collect() } else { self.ks.clone() }
    }

    pub fn to_json(&self) -> Value {
        let ks = &self.ks();
        let band = |(&end, it): (&u64, &Totals)| it.describe(json!({ "from": band_start(end), "below": end }), ks);
        let mut summary = self.all.describe(json!({ "schema": self.schema.name(), "column": self.column }), ks);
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
        let columns: Vec<_> = columns.map(|(title, totals)| (title, totals.cells(&self.ks()))).collect();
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
