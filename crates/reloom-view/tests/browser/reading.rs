//! Reading one kernel.

use reloom::Input;
use serde_json::json;

use crate::driver::Engine;
use crate::tab::{BACKSPACE, DOWN, END, ENTER, ESCAPE, LEFT, Tab};
use crate::{HEADER, MATMUL, kernel};

fn matmul_source() -> String {
    let kernels = Input::read("matmul.ptx", MATMUL.as_bytes()).unwrap().kernels(&Default::default()).unwrap();
    reloom::decompile(&kernels, &Default::default()).unwrap().units.remove(0).source
}

pub fn lines_mark_their_counterparts(tab: &Tab) {
    tab.view(MATMUL);
    for resource in ["sm_80", "2,048 bytes shared", "at most 64 threads", "2 barriers"] {
        tab.expect("#resources", resource);
    }
    tab.expect("#source .keyword", "__global__");
    tab.expect("#input .register", "%tid.x");

    tab.click("#source .row", "j < 16");
    assert_eq!(tab.text("#input .marked").matches("fma.rn").count(), 16);
    tab.expect("#status", "16 fma");
    tab.expect("#source .selected .badge", "replaces ");
    assert_eq!(tab.texts("#source .marked").len(), 4);

    tab.click("#input .find", "");
    tab.press("fma.rn");
    tab.expect("#source .marked", "sum[k][m] +=");
    tab.point("#source .row", "sum[k][m] +=");
    assert_eq!(tab.text("#input .pointed").matches("fma.rn").count(), 16);
    assert!(!tab.text("#input .pointed").contains("st."));

    let barrier = matmul_source().lines().position(|it| it.contains("__syncthreads")).unwrap() + 1;
    tab.click("#source .gutter a", &barrier.to_string());
    tab.load(tab.evaluate("location.hash").as_str().unwrap());
    tab.expect("#source .selected", "__syncthreads();");
    assert_eq!(tab.texts("#input .marked").len(), 1);
    tab.press(&ENTER.to_string());
    tab.expect("#input .selected", "bar.sync");

    tab.press(&format!("l{ESCAPE}"));
    tab.expect("#source .row", "#include <hip/hip_runtime.h>");
    tab.click("#languages button", "CUDA");
    tab.click("#source .row", "sum[k][m] +=");
    tab.press("nn");
    tab.expect("#status", "Counterpart 2 of");
}

pub fn a_name_marks_its_uses_and_a_loop_folds(tab: &Tab) {
    tab.view(MATMUL);
    let source = matmul_source();
    tab.click("#source .word", "sum");
    assert_eq!(tab.texts("#source .use"), vec!["sum"; source.matches("sum[").count()]);
    tab.press("u");
    tab.expect("#source .selected", "sum[k][m] +=");
    let head = source.lines().position(|it| it.contains("m < ")).unwrap() + 1;
    tab.evaluate(&format!(
        "[...document.querySelectorAll('#source-{} .word')].find(it => it.textContent == 'm').click()",
        head - 1
    ));
    tab.expect("#status", &format!("“m” is on lines {head}–{}", head + 1));
    tab.press(&ESCAPE.to_string());
    assert_eq!(tab.text(".use"), "");

    tab.click("#source .row", "j < 16");
    tab.press("z");
    tab.expect("#source .selected .badge", "⋯ 3 lines");
    assert!(!tab.text("#source .row").contains("sum[k][m] +="));
    tab.press("j");
    assert!(!tab.text("#source .selected").contains("k < "));
    tab.click("#source .fold[aria-expanded=false]", "");
    tab.expect("#source .row", "sum[k][m] +=");
    tab.click("#source .fold", "");
    tab.press("fm] +=");
    tab.expect("#source .selected", "sum[k][m] +=");
}

pub fn copied_text_keeps_its_lines(tab: &Tab) {
    tab.view(MATMUL);
    let source = matmul_source();
    tab.click("#source .copy", "");
    assert_eq!(tab.clipboard(), source);

    let ([left, top, _], [right, bottom, width]) =
        (tab.area("#source .keyword", "__global__"), tab.area("#source .builtin", "__syncthreads"));
    tab.drag([left + 1, top + 8], [right + width - 1, bottom + 8]);
    tab.press_with_control('c');
    let end = source.find("__syncthreads").unwrap() + "__syncthreads".len();
    assert_eq!(tab.clipboard(), source[source.find("__global__").unwrap()..end]);

    // Most of these rows are not in the document.
    tab.click("#input .row", "");
    tab.press_with_control('a');
    tab.press_with_control('c');
    let copied = tab.clipboard();
    assert!(copied.starts_with(".visible .entry") && copied.ends_with('}') && MATMUL.contains(&copied), "{copied}");

    tab.view(&format!("{HEADER}{}", kernel("broken", "add.u32 %r, %r99, 1;")));
    tab.press("c");
    tab.expect("#status", "nothing to copy");
    tab.click("#source .copy", "");
    assert_eq!(tab.text("#source .copy:disabled"), "Copy");
}

pub fn matches_are_marked_counted_and_scrolled_to(tab: &Tab) {
    let far = format!("add.u32 %r, %r, 1; // {} needle", "far ".repeat(100));
    let body = ["bar.sync \t0;\n".repeat(2), "add.u32 %r, %r, 1;\n".repeat(200), far, "\nbar.sync\t0;".into()];
    tab.view(&format!("{HEADER}{}", kernel("k", &body.concat())));
    tab.click("#input .find", "");
    tab.press("BAR.sync 0");
    assert_eq!(
        (tab.text("#input .found-count"), tab.texts("#input mark").concat()),
        ("1 of 3".into(), "bar.sync \t0".repeat(2))
    );
    tab.press(&format!("{ENTER}{ENTER}"));
    assert_eq!(
        (tab.text("#input .found-count"), tab.texts("#input .selected mark").concat()),
        ("3 of 3".into(), "bar.sync\t0".into())
    );

    tab.press(&format!("{}needle", BACKSPACE.to_string().repeat(10)));
    let ([left, top, width], [found, row, _]) =
        (tab.area("#input .code", ""), tab.area("#input mark.current", "needle"));
    assert!(found > left && found < left + width && row > top && row < top + 800, "{found} {row}");
    assert!(tab.evaluate("document.querySelector('#input .code').scrollLeft").as_f64().unwrap() > 1000.0);
    assert_eq!(tab.area("#input .selected .gutter", "")[0], left, "the line numbers stay in view");
    tab.press("s");
    assert_eq!(tab.text("#input .found-count"), "0 found");
}

pub fn keys_follow_the_focus(tab: &Tab) {
    tab.view(&[HEADER, &kernel("first", ""), &kernel("second", "add.u32 %r, %r, 1;"), &kernel("third", "")].concat());
    // Esc in a pane's field goes to that pane, and not to the one that was last used.
    tab.click("#input .find", "");
    tab.press(&format!("{ESCAPE}{END}"));
    assert_eq!(tab.text("#input .selected .text"), "}");
    // A click on a button does not leave Enter to press it again.
    tab.click("#theme", "");
    tab.press(&format!("kk{ENTER}"));
    assert_eq!(tab.evaluate("document.documentElement.dataset.theme"), "dark");

    tab.click("#kernels a", "first");
    tab.press(&DOWN.to_string());
    assert_eq!((tab.text("#name"), tab.text(".selected")), ("second".into(), String::new()));
    tab.press(&format!("{ENTER}{DOWN}"));
    assert_eq!((tab.text("#name"), tab.texts(".active .selected").len()), ("second".into(), 1));

    tab.evaluate("document.getElementById('help').focus()");
    let before = tab.text(".selected");
    tab.press(&format!("{END}{ENTER}"));
    tab.expect("#keys", "Search the kernels");
    tab.press(&format!("]{ESCAPE}"));
    assert_eq!((tab.text("#name"), tab.text(".selected"), tab.text("#keys")), ("second".into(), before, String::new()));
}

pub fn proofs_notes_and_original_lines_show(tab: &Tab) {
    let body = "//private/folder/nine.cu:7 x[0] = almost_a_ninth(x[0]);\n.loc 1 7 3\nmul.hi.u32 %r, %r, 954437176;\nshr.u32 %r, %r, 1;";
    let file = ".file 1 \"/private/folder/nine.cu\"\n";
    tab.view(&[HEADER, &kernel("nine", body), &kernel("broken", "add.u32 %r, %r99, 1;"), file].concat());
    assert_eq!(tab.text(".verdict"), "proved");
    assert_eq!(tab.text("#input .badge"), "nine.cu:7");
    tab.click("#source .row", "__umulhi");
    tab.expect("#source .selected .badge", "note");
    tab.expect("#status", "no divisor gives");
    tab.expect("#status", "Written at nine.cu:7 “x[0] = almost_a_ninth(x[0]);”");
    tab.click("#notes summary", "1 note");
    tab.click("#notes a", "line");
    tab.expect("#input .selected", "mul.hi");
    tab.press("]");
    assert_eq!(tab.text(".verdict"), "refused");
}

pub fn both_halves_of_a_double_have_a_line(tab: &Tab) {
    let instructions = [
        "LDC.64 R2, c[0x0][0x210]",
        "ULDC.64 UR6, c[0x0][0x208]",
        "LDG.E.64 R4, desc[UR6][R2.64]",
        "UMOV UR4, 0x54442d18",
        "UMOV UR5, 0x400921fb",
        "DMUL R4, R4, UR4",
        "STG.E.64 desc[UR6][R2.64], R4",
        "EXIT",
    ];
    let lines: String =
        (0..).zip(instructions).map(|(at, it)| format!("        /*{:04x}*/ {it} ;\n", at * 16)).collect();
    tab.view(&format!("\tcode for sm_90\n\t\tFunction : _Z5scalePd\n{lines}"));
    tab.click("#source .row", "3.14159");
    tab.expect("#input .marked", "0x54442d18");
    tab.expect("#input .marked", "0x400921fb");
}

pub fn the_layout_and_the_theme_outlast_a_reload(tab: &Tab) {
    tab.view(MATMUL);
    let background = || tab.evaluate("getComputedStyle(document.body).backgroundColor");
    let (light, [x, y, _], [_, _, width]) = (background(), tab.area("#pane-handle", ""), tab.area("#input", ""));
    if tab.browser.engine == Engine::Chromium {
        let emulate = |features| {
            tab.browser.post(
                "/goog/cdp/execute",
                json!({ "cmd": "Emulation.setEmulatedMedia", "params": { "features": features } }),
            )
        };
        emulate(json!([{ "name": "prefers-color-scheme", "value": "dark" }]));
        assert_ne!(background(), light);
        emulate(json!([]));
    }
    tab.drag([x + 2, y + 100], [x + 202, y + 100]);
    assert!((tab.area("#input", "")[2] - width - 200).abs() < 6);
    let list = tab.area("#list", "")[2];
    tab.evaluate("document.getElementById('list-handle').focus()");
    tab.press(&LEFT.to_string());
    assert!(tab.area("#list", "")[2] < list);
    tab.press("tb");
    let (dark, wide) = (background(), tab.area("#input", ""));
    assert!(dark != light && wide[0] == 0);
    tab.load("");
    assert_eq!((background(), tab.area("#input", "")), (dark, wide));
    tab.press("/");
    tab.expect("#kernels", "matmul");
}
