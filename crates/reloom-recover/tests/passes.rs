//! File tests of single passes, in the tree's text form.
//!
//! Each file in `passes/` has cases. One starts with `== PASSES: what it shows`, and goes on with a function, a line
//! `--`, and what the passes must make of it. A near miss has `-- unchanged` there. `RELOOM_BLESS=1` rewrites the files
//! with today's results, to be read before they are committed.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use reloom_ir::tree;

struct Case {
    heading: String,
    input: String,
    expected: String,
}

impl Case {
    fn passes(&self) -> Vec<&str> {
        self.heading.split_once(':').expect("a heading names its passes").0.split_whitespace().collect()
    }

    /// The rest of the case from its `--` on.
    fn result(&self) -> String {
        let (interface, before) = tree::parse(&self.input).unwrap_or_else(|why| panic!("{}: {why}", self.heading));
        let unchanged = before.to_string();
        let after = reloom_recover::run_passes(&interface, before, &self.passes());
        let after = after.unwrap_or_else(|why| panic!("{}: {why}", self.heading)).to_string();
        let (_, read_back) = tree::parse(&format!("{interface}\n{after}")).unwrap();
        assert_eq!(read_back.to_string(), after, "{}: the text does not read back", self.heading);
        if after == unchanged { " unchanged".into() } else { format!("\n{}", after.trim_end()) }
    }
}

fn files() -> Vec<(PathBuf, Vec<Case>)> {
    let case = |text: &str| {
        let (heading, rest) = text.split_once('\n').unwrap();
        let (input, expected) = rest.split_once("\n--").unwrap_or_else(|| panic!("{heading}: there is no `--`"));
        Case { heading: heading.into(), input: input.into(), expected: expected.trim_end().into() }
    };
    let paths =
        fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/passes")).unwrap().map(|it| it.unwrap().path());
    let cases =
        |path: &PathBuf| format!("\n{}", fs::read_to_string(path).unwrap()).split("\n== ").skip(1).map(case).collect();
    paths.map(|path| (path.clone(), cases(&path))).collect()
}

#[test]
fn passes_do_what_their_files_show() {
    let mut failures = Vec::new();
    for (path, cases) in files() {
        let mut blessed = Vec::new();
        for case in &cases {
            let result = case.result();
            if result != case.expected {
                failures.push(format!(
                    "{}: {}\nexpected:{}\nfound:{result}",
                    path.display(),
                    case.heading,
                    case.expected
                ));
            }
            blessed.push(format!("== {}\n{}\n--{result}\n", case.heading, case.input));
        }
        if std::env::var_os("RELOOM_BLESS").is_some() {
            fs::write(path, blessed.join("\n")).unwrap();
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
fn every_pass_has_a_case() {
    let files = files();
    let tested: BTreeSet<&str> = files.iter().flat_map(|(_, cases)| cases).flat_map(Case::passes).collect();
    // These need a whole module, or its debug data. `crates/reloom/tests/` has their tests.
    let is_untested = |it: &&&str| !tested.contains(**it) && !["library", "fragments", "frames"].contains(it);
    assert_eq!(reloom_recover::passes().iter().filter(is_untested).collect::<Vec<_>>(), Vec::<&&str>::new());
}

#[test]
fn an_unreadable_line_is_named() {
    for line in
        ["  x1 = 2", "  x0 = Add[x0, 1", "      x0 = 1", "  for x0 = 0; true", "  x0 = Variable(7)", "  switch x0"]
    {
        let error = tree::parse(&format!("kernel k()\nvar x0:I32\n  x0 = 0\n{line}\n")).expect_err(line);
        assert_eq!((error.position.line, error.message.contains(line.trim())), (4, true), "{}", error.message);
    }
}
