//! A page that is open, and what a reader can do with it and see of it.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use reloom::{DecompileOptions, Input};
use serde_json::{Value, json};

use crate::driver::{Browser, Engine};

/// WebDriver's codes for keys that type nothing.
pub const CONTROL: char = '\u{e009}';
pub const DOWN: char = '\u{e015}';
pub const END: char = '\u{e010}';
pub const ENTER: char = '\u{e007}';
pub const ESCAPE: char = '\u{e00c}';
pub const LEFT: char = '\u{e012}';
pub const BACKSPACE: char = '\u{e003}';

const SETTLED: &str = "new Promise(function check(done) {
    requestAnimationFrame(() => setTimeout(() => document.body.ariaBusy === 'true' ? check(done) : done())) })";

pub struct Tab<'a> {
    pub browser: &'a Browser,
    /// It stays under the target folder with a picture of how the test left it, for a person to look at.
    page: PathBuf,
}

pub fn page(title: &str, text: &str, options: &DecompileOptions) -> String {
    let parts = Input::read(title, text.as_bytes()).unwrap().parts(&Default::default()).unwrap();
    reloom_view::page(title, &parts, options, |_| ()).unwrap().0
}

fn all(selector: &str) -> String {
    format!("[...document.querySelectorAll({})].filter(it => it.checkVisibility())", json!(selector))
}

impl<'a> Tab<'a> {
    pub fn new(browser: &'a Browser, test: &str) -> Self {
        let name = format!("{:?}-{}.html", browser.engine, test.replace("::", "-"));
        Self { browser, page: Path::new(env!("CARGO_TARGET_TMPDIR")).join(name) }
    }

    pub fn view(&self, text: &str) {
        self.show(&page("input", text, &Default::default()));
    }

    /// With nothing kept from an earlier page.
    pub fn show(&self, html: &str) {
        fs::write(&self.page, html).unwrap();
        self.load("");
        if self.evaluate("localStorage.length") != 0 {
            self.evaluate("localStorage.clear()");
            self.load("");
        }
    }

    pub fn load(&self, fragment: &str) {
        self.browser.open(&self.page, fragment);
        self.evaluate(SETTLED);
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.browser.evaluate(expression)
    }

    /// Of each element that the selector finds and that is shown.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        serde_json::from_value(self.evaluate(&format!("{}.map(it => it.textContent)", all(selector)))).unwrap()
    }

    pub fn text(&self, selector: &str) -> String {
        self.texts(selector).join("\n")
    }

    #[track_caller]
    pub fn expect(&self, selector: &str, phrase: &str) {
        let text = self.text(selector);
        assert!(text.contains(phrase), "`{selector}` lacks `{phrase}`:\n{text}");
    }

    /// The left, the top and the width of the first such element with this text.
    pub fn area(&self, selector: &str, text: &str) -> [i64; 3] {
        let found = format!("{}.find(it => it.textContent.includes({}))", all(selector), json!(text));
        let area = self.evaluate(&format!("(it => it && [it.x, it.y, it.width])({found}?.getBoundingClientRect())"));
        [0, 1, 2].map(|at| area[at].as_f64().unwrap_or_else(|| panic!("no `{selector}` has `{text}`")).round() as i64)
    }

    fn act(&self, device: &str, actions: Vec<Value>) {
        self.browser.post("/actions", json!({ "actions": [{ "type": device, "id": device, "actions": actions }] }));
        self.evaluate(SETTLED);
    }

    /// Near its start.
    fn move_to(&self, selector: &str, text: &str) -> Value {
        let [x, y, width] = self.area(selector, text);
        move_to([x + 100.min(width / 2), y + 8])
    }

    pub fn point(&self, selector: &str, text: &str) {
        self.act("pointer", vec![self.move_to(selector, text)]);
    }

    pub fn click(&self, selector: &str, text: &str) {
        self.act("pointer", vec![self.move_to(selector, text), button("pointerDown"), button("pointerUp")]);
    }

    pub fn drag(&self, from: [i64; 2], to: [i64; 2]) {
        let between = [(from[0] + to[0]) / 2, (from[1] + to[1]) / 2];
        self.act(
            "pointer",
            vec![move_to(from), button("pointerDown"), move_to(between), move_to(to), button("pointerUp")],
        );
    }

    pub fn press(&self, keys: &str) {
        self.act("key", keys.chars().flat_map(|it| [key("keyDown", it), key("keyUp", it)]).collect());
    }

    pub fn press_with_control(&self, letter: char) {
        self.act(
            "key",
            vec![key("keyDown", CONTROL), key("keyDown", letter), key("keyUp", letter), key("keyUp", CONTROL)],
        );
    }

    /// What is pasted into a field of its own.
    pub fn clipboard(&self) -> String {
        self.evaluate(
            "document.body.appendChild(Object.assign(document.createElement('textarea'), { id: 'pasted' })).focus()",
        );
        self.press_with_control('v');
        let text = self.evaluate("(it => (it.remove(), it.value))(document.getElementById('pasted'))");
        text.as_str().unwrap().into()
    }

    pub fn downloaded(&self, name: &str) -> String {
        let path = self.browser.downloads.path().join(name);
        let attempt = |_| {
            std::thread::sleep(Duration::from_millis(50));
            fs::read_to_string(&path).ok().filter(|it| it.ends_with('\n'))
        };
        let text = (0..1200).find_map(attempt).expect("the browser saves the file");
        fs::remove_file(path).unwrap();
        text
    }

    pub fn finish(self) {
        let picture = BASE64_STANDARD.decode(self.browser.get("/screenshot").as_str().unwrap()).unwrap();
        fs::write(self.page.with_extension("png"), picture).unwrap();
        // Firefox's driver has no log of the console.
        if self.browser.engine == Engine::Chromium {
            assert_eq!(self.browser.post("/se/log", json!({ "type": "browser" })), json!([]));
        }
        assert_eq!(self.evaluate("performance.getEntriesByType('resource').length"), 0);
    }
}

fn move_to([x, y]: [i64; 2]) -> Value {
    json!({ "type": "pointerMove", "x": x, "y": y, "duration": 0 })
}

fn button(action: &str) -> Value {
    json!({ "type": action, "button": 0 })
}

fn key(action: &str, value: char) -> Value {
    json!({ "type": action, "value": value })
}
