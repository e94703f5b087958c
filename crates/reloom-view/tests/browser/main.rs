//! The page in a real browser, used with a pointer and a keyboard.

mod driver;

use std::fs;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use driver::Browser;
use reloom::Input;
use serde_json::{Value, json};

const MATMUL: &str = include_str!("../../../../examples/matmul.ptx");
/// WebDriver's codes for keys that type nothing.
const ENTER: char = '\u{e007}';
const ESCAPE: char = '\u{e00c}';
const END: char = '\u{e010}';
const DOWN: char = '\u{e015}';

struct Tab {
    browser: Browser,
    page: PathBuf,
}

impl Tab {
    /// The page stays under the target folder with a picture of how the test left it, for a person to look at.
    fn open(test: &str, title: &str, ptx: &str) -> Self {
        let input = Input::read(title, ptx.as_bytes()).unwrap();
        let kernels = input.kernels(&Default::default()).unwrap();
        let page = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{test}.html"));
        fs::write(&page, reloom_view::page(title, &input, &kernels, &Default::default()).unwrap().html).unwrap();
        let browser = Browser::start(1400, 800);
        browser.open(&page, "");
        Self { browser, page }
    }

    /// Of each element that the selector finds and that is shown.
    fn texts(&self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        serde_json::from_value(
            self.browser.evaluate(&format!("{all}.filter(it => it.checkVisibility()).map(it => it.textContent)")),
        )
        .unwrap()
    }

    fn text(&self, selector: &str) -> String {
        self.texts(selector).join("\n")
    }

    fn act(&self, device: Value) {
        self.browser.post("/actions", json!({ "actions": [device] }));
        self.browser.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))");
    }

    /// Moves the pointer near the start of the first such element with this text, and may click.
    fn pointer(&self, selector: &str, text: &str, clicks: bool) {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        let area = self
            .browser
            .evaluate(&format!("{all}.find(it => it.textContent.includes({})).getBoundingClientRect()", json!(text)));
        let [x, y, width] = ["x", "y", "width"].map(|key| area[key].as_f64().unwrap() as i64);
        let mut actions =
            vec![json!({ "type": "pointerMove", "x": x + 100.min(width / 2), "y": y + 8, "duration": 0 })];
        actions.extend(
            ["pointerDown", "pointerUp"].iter().filter(|_| clicks).map(|it| json!({ "type": it, "button": 0 })),
        );
        self.act(json!({ "type": "pointer", "id": "mouse", "actions": actions }));
    }

    fn click(&self, selector: &str, text: &str) {
        self.pointer(selector, text, true);
    }

    fn press(&self, keys: &str) {
        let actions = keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|it| json!({ "type": it, "value": key })));
        self.act(json!({ "type": "key", "id": "keyboard", "actions": actions.collect::<Value>() }));
    }

    #[track_caller]
    fn expect(&self, selector: &str, phrase: &str) {
        let text = self.text(selector);
        assert!(text.contains(phrase), "`{selector}` lacks `{phrase}`:\n{text}");
    }

    fn finish(self) {
        let picture = self.browser.devtools("Page.captureScreenshot", json!({}));
        fs::write(self.page.with_extension("png"), BASE64_STANDARD.decode(picture["data"].as_str().unwrap()).unwrap())
            .unwrap();
        assert_eq!(self.browser.post("/se/log", json!({ "type": "browser" })), json!([]));
        assert_eq!(self.browser.evaluate("performance.getEntriesByType('resource').length"), 0);
    }
}

fn kernel(name: &str, body: &str) -> String {
    format!(
        ".visible .entry {name}(.param .u64 data)\n{{\n.reg .b32 %r;\n.reg .b64 %rd;\nld.param.u64 %rd, [data];
ld.global.u32 %r, [%rd];\n{body}\nst.global.u32 [%rd], %r;\nret;\n}}\n"
    )
}

#[test]
fn lines_mark_their_counterparts() {
    let tab = Tab::open("counterparts", "matmul.ptx", MATMUL);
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
    tab.press(&format!("fma.rn{ENTER}"));
    tab.expect("#source .marked", "sum[k][m] +=");
    tab.pointer("#source .row", "sum[k][m] +=", false);
    assert_eq!(tab.text("#input .pointed").matches("fma.rn").count(), 16);
    assert!(!tab.text("#input .pointed").contains("st."));

    tab.click("#source .row > a", "10");
    let link = tab.browser.evaluate("location.hash");
    tab.browser.open(&tab.page, link.as_str().unwrap());
    tab.expect("#source .selected", "__syncthreads();");
    assert_eq!(tab.texts("#input .marked").len(), 1);
    tab.press(&ENTER.to_string());
    tab.expect("#input .selected", "bar.sync");

    tab.press(&format!("l{ESCAPE}"));
    tab.expect("#source .row", "#include <hip/hip_runtime.h>");
    tab.click("#languages button", "CUDA");
    tab.browser.devtools(
        "Browser.grantPermissions",
        json!({ "permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"] }),
    );
    tab.click("#source .copy", "");
    let kernels = Input::read("matmul.ptx", MATMUL.as_bytes()).unwrap().kernels(&Default::default()).unwrap();
    let source = reloom::decompile(&kernels, &Default::default()).unwrap().units.remove(0).source;
    assert_eq!(tab.browser.evaluate("navigator.clipboard.readText()"), source);

    let background = || tab.browser.evaluate("getComputedStyle(document.body).backgroundColor");
    let light = background();
    tab.browser.devtools(
        "Emulation.setEmulatedMedia",
        json!({ "features": [{ "name": "prefers-color-scheme", "value": "dark" }] }),
    );
    assert_ne!(background(), light);
    tab.press("t");
    assert_eq!(background(), light);
    tab.click("#theme", "");
    tab.click("#source .row", "sum[k][m] +=");
    tab.press("nn");
    tab.expect("#status", "Counterpart 2 of");
    tab.finish();
}

#[test]
fn kernels_are_searched_and_their_text_stays_text() {
    const MARKUP: &str = "</script><!--<script><img src=x onerror='document.title=1'>&amp;";
    let kernels = [
        kernel("marked_up", &format!("add.u32 %r, %r, 1; // {MARKUP}")),
        kernel("clocked", "mov.u32 %r, %smid;"),
        kernel("broken", "add.u32 %r, %r99, 1;"),
        kernel("long_one", &"st.volatile.global.u32 [%rd+4], %r;\nadd.u32 %r, %r, 1;\n".repeat(1000)),
    ];
    let tab =
        Tab::open("kernels", MARKUP, &format!(".version 8.0\n.target sm_80\n.address_size 64\n{}", kernels.concat()));
    tab.expect("#input .comment", MARKUP);
    assert_eq!(
        tab.browser.evaluate("[document.title, document.images.length]"),
        json!([format!("marked_up · {MARKUP}"), 0])
    );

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
    tab.finish();
}
