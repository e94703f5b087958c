//! The page in Chromium and in Firefox, used with a pointer and a keyboard. A browser is slow to start, so tests share it.

mod accessibility;
mod driver;
mod editing;
mod kernels;
mod reading;
mod tab;

use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};

use driver::{Browser, Engine};
use libtest_mimic::{Arguments, Trial};
use tab::Tab;

const MATMUL: &str = include_str!("../../../../examples/matmul.ptx");
const HEADER: &str = ".version 8.0\n.target sm_80\n.address_size 64\n";

fn kernel(name: &str, body: &str) -> String {
    format!(
        ".visible .entry {name}(.param .u64 data)\n{{\n.reg .b32 %r;\n.reg .b64 %rd;\nld.param.u64 %rd, [data];
ld.global.u32 %r, [%rd];\n{body}\nst.global.u32 [%rd], %r;\nret;\n}}\n"
    )
}

macro_rules! tests {
    ($($test:path),* $(,)?) => { [$((stringify!($test), $test as fn(&Tab))),*] };
}

fn main() -> ExitCode {
    let tests = tests![
        reading::lines_mark_their_counterparts,
        reading::a_name_marks_its_uses_and_a_loop_folds,
        reading::copied_text_keeps_its_lines,
        reading::matches_are_marked_counted_and_scrolled_to,
        reading::keys_follow_the_focus,
        reading::proofs_notes_and_original_lines_show,
        reading::both_halves_of_a_double_have_a_line,
        reading::the_layout_and_the_theme_outlast_a_reload,
        kernels::text_stays_text_and_warnings_link_to_their_lines,
        kernels::kernels_are_told_apart_and_found_by_name,
        kernels::two_versions_show_side_by_side,
        editing::names_and_comments_are_kept_and_saved,
        accessibility::nothing_serious_is_found_in_either_theme,
    ];
    let browsers = [Engine::Chromium, Engine::Firefox].map(|engine| (engine, Arc::new(Mutex::new(None))));
    let mut trials = Vec::new();
    for ((name, test), (engine, shared)) in tests.into_iter().flat_map(|test| browsers.clone().map(|it| (test, it))) {
        let trial = Trial::test(format!("{engine:?}::{name}").to_lowercase(), move || {
            let mut browser = shared.lock().unwrap_or_else(PoisonError::into_inner);
            let tab = Tab::new(browser.get_or_insert_with(|| Browser::start(engine)), name);
            test(&tab);
            tab.finish();
            Ok(())
        });
        trials.push(trial);
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
