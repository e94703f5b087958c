//! Pages of several kernels, and of two versions.

use reloom::{Diff, Input};
use serde_json::json;

use crate::tab::{DOWN, END, ENTER, Tab, page};
use crate::{HEADER, MATMUL, kernel};

const MARKUP: &str = "<!--<script><img src=x onerror='document.title=1'>&amp;</script>";

pub fn text_stays_text_and_warnings_link_to_their_lines(tab: &Tab) {
    let kernels = [
        HEADER.into(),
        kernel("marked_up", &format!("add.u32 %r, %r, 1; // {MARKUP}")),
        kernel("clocked", "mov.u32 %r, %smid;"),
        kernel("broken", "add.u32 %r, %r99, 1;"),
        kernel("long_one", &"st.volatile.global.u32 [%rd+4], %r;\nadd.u32 %r, %r, 1;\n".repeat(1000)),
    ];
    tab.show(&page(MARKUP, &kernels.concat(), &Default::default()));
    tab.expect("#input .comment", MARKUP);
    assert_eq!(tab.evaluate("[document.title, document.images.length]"), json!([format!("marked_up · {MARKUP}"), 0]));

    tab.press("]");
    tab.expect("#messages .warning", "`%smid` is kept as inline PTX");
    tab.click("#kernels a", "broken");
    tab.expect("#messages .error", "`%r99` is not declared");
    assert_eq!(tab.text("#source .row"), "");
    tab.click("#messages a", "line");
    tab.expect("#input .selected", "%r99");

    tab.press("/ONE long");
    assert_eq!((tab.texts("#kernels a"), tab.text("#matches")), (vec!["long_one".into()], "1 of 4 kernels".into()));
    tab.press(&format!("{ENTER}{DOWN}{END}kk"));
    tab.expect("#name", "long_one");
    tab.expect("#input .selected", "st.global.u32 [%rd], %r;");
    tab.expect("#source .marked", "[0] =");
    assert!(tab.texts(".row").len() < 200, "only the rows in view are in the document");

    tab.view(&[HEADER, &kernel("far", &("add.u32 %r, %r, 1;\n".repeat(300) + "add.u32 %r, %r99, 1;"))].concat());
    for _ in 0..2 {
        tab.evaluate("document.querySelector('#input .code').scrollTo(0, 0)");
        tab.click("#messages a", "line");
        tab.expect("#input .selected", "%r99");
    }
}

pub fn kernels_are_told_apart_and_found_by_name(tab: &Tab) {
    let named = ["_Z8add_biasPi", "_Z3addPi", "_Z4fillPi", "_Z4fillPj", "_ZN3old4copyEPi", "_ZN3new4copyEPi"];
    let instances = (0..40).map(|number| format!("_Z4tileILi{number}EEvPi"));
    let kernels: String = named.map(String::from).into_iter().chain(instances).map(|it| kernel(&it, "")).collect();
    tab.view(&format!("{HEADER}{kernels}"));
    assert_eq!(
        tab.texts("#kernels .rows > *"),
        ["add_bias", "add", "fill2 kernels", "copyold", "copynew", "tile40 kernels"]
    );
    tab.click("#kernels .family", "fill");
    tab.expect("#kernels .inner", "(int*) @");
    tab.expect("#kernels .inner", "(unsigned int*) @");
    tab.click("#kernels .family", "tile");
    tab.click("#kernels a", "<3>");
    assert_eq!(tab.text("#name"), "tile<3>");

    for (wanted, found) in
        [("add_bias", "add_bias"), ("add", "add"), ("tile<1>", "tile<1>"), ("new::copy", "new::copy")]
    {
        tab.press(&format!("/{wanted}{ENTER}"));
        assert_eq!(tab.text("#name"), found);
    }
    for (wanted, found) in
        [("add", "add"), ("tile%3C39%3E", "tile<39>"), ("copy", "old::copy"), ("_ZN3new4copyEPi", "new::copy")]
    {
        tab.load(&format!("#kernel={wanted}"));
        assert_eq!(tab.text("#name"), found);
        assert_eq!(tab.texts("#kernels [aria-current]").len(), 1);
    }
    tab.load("#kernel=absent");
    tab.expect("#status", "no kernel absent");
}

pub fn diff_page() -> String {
    let old = [MATMUL, &kernel("kept", "add.u32 %r, %r, %r;"), &kernel("gone", "")].concat();
    let changed = MATMUL.replacen("bar.sync", "membar.gl;\nbar.sync", 1).replace("fma.rn", "fma.rz");
    let new = [changed, kernel("kept", "shl.b32 %r, %r, 1;")].concat();
    let [old, new] = [old, new].map(|it| Input::read("input", it.as_bytes()).unwrap());
    let changes = Diff::new([&old, &new], &Default::default()).unwrap().run(&Default::default()).unwrap();
    reloom_view::diff_page([MARKUP, "new.ptx"], &changes)
}

pub fn two_versions_show_side_by_side(tab: &Tab) {
    tab.show(&diff_page());
    assert_eq!(tab.texts("#kernels .name"), ["≠ matmul", "= kept", "− gone"]);
    assert_eq!(tab.texts("h2"), [MARKUP, "new.ptx"]);
    tab.expect("#source .added", "__threadfence();");
    tab.expect("#input .removed", "sum[k][m] +=");
    tab.expect("#source .added mark", "__fmaf_rz");
    tab.click("#source .added", "__threadfence");
    tab.expect("#status", "is new");
    assert_eq!(tab.area("#input .gap.marked", "")[1], tab.area("#source .selected", "")[1]);
    tab.press("n");
    tab.expect("#source .selected", "__fmaf_rz");
    tab.click("#input .copy", "");
    assert!(!tab.clipboard().contains("\n\n    __syncthreads"), "a gap is no line");
    tab.press("]");
    tab.expect("#resources", "bit for bit; proved");
    tab.press("[");
}
