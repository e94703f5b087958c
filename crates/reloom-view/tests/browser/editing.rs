//! A reader's names and comments.

use reloom::{DecompileOptions, Input, Names};

use crate::MATMUL;
use crate::tab::{ENTER, ESCAPE, Tab, page};

const COMMENT: &str = "wait for \"both\" tiles, <b>größer</b> \\n";

pub fn names_and_comments_are_kept_and_saved(tab: &Tab) {
    tab.view(MATMUL);
    tab.press("s");
    tab.expect("#status", "nothing to save");
    let barriers = tab.evaluate(
        "[...document.querySelectorAll('#source .row')].filter(it => /__sync/.test(it.textContent)).map(it => it.id)",
    );
    tab.click(&format!("#{}", barriers[1].as_str().unwrap()), "");
    tab.press(&format!(";{COMMENT}{ENTER}"));
    tab.click("#source .row", "sum[k][m] +=");
    tab.click("#comment", "");
    tab.press(&format!("the product{ENTER}"));
    tab.click("#source .word", "sum");
    for (name, objection) in [("k", "already has"), ("class", "reserved"), ("a b", "letters")] {
        tab.press(&format!("r{name}{ENTER}"));
        tab.expect("#renaming .error", objection);
        tab.press(&ESCAPE.to_string());
    }
    tab.press(&format!("rtotal{ENTER}"));
    tab.click("#source .word", "left");
    tab.press(&format!("ra{ENTER}"));

    tab.load("");
    let shown = tab.text("#source .text");
    assert!(
        shown.contains("total[k][m] += a[") && shown.contains("// the product") && !shown.contains("sum"),
        "{shown}"
    );
    tab.press("l");
    assert_eq!(tab.text("#source .comment").matches(COMMENT).count(), 1);
    tab.click("#save", "");
    let saved = tab.downloaded("names.h");

    let mut options = DecompileOptions::default();
    options.names = Some(Names::read("names.h", saved.as_bytes()).unwrap());
    let kernels = Input::read("input", MATMUL.as_bytes()).unwrap().kernels(&Default::default()).unwrap();
    let decompiled = reloom::decompile(&kernels, &options).unwrap();
    assert_eq!((decompiled.units[0].source.trim_end(), &decompiled.reports[0].warnings[..]), (&*shown, &[][..]));

    // A page that is made with the file goes on from there.
    tab.show(&page("input", MATMUL, &options));
    assert_eq!(tab.text("#source .text"), shown);
    tab.click("#source .word", "total");
    tab.press(&format!("racc{ENTER}s"));
    assert_eq!(tab.downloaded("names.h"), saved.replace("total", "acc"));
}
