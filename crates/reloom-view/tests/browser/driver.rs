//! Headless Chromium, driven through chromedriver with the few WebDriver commands that are needed.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

const SWITCHES: [&str; 8] = [
    "--headless",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
];

pub struct Browser {
    driver: Child,
    /// The address of the session.
    session: String,
}

impl Browser {
    pub fn start(width: u32, height: u32) -> Self {
        let mut command = Command::new("chromedriver");
        let driver = command.arg("--port=0").stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
        let driver = driver.expect("this needs Chromium and chromedriver, which `scripts/test` installs");
        let mut browser = Self { driver, session: String::new() };
        let mut lines = BufReader::new(browser.driver.stdout.as_mut().unwrap()).lines().map_while(Result::ok);
        let port = lines.find_map(|line| {
            let (_, port) = line.split_once("successfully on port ")?;
            port.trim_end_matches('.').parse::<u16>().ok()
        });
        browser.session = format!("http://127.0.0.1:{}/session", port.expect("chromedriver starts"));

        // Chromium's sandbox refuses to start as root.
        let is_root = std::fs::metadata("/proc/self").is_ok_and(|it| it.uid() == 0);
        let switches: Vec<&str> = SWITCHES.into_iter().chain(is_root.then_some("--no-sandbox")).collect();
        let wanted =
            json!({ "goog:chromeOptions": { "args": switches }, "goog:loggingPrefs": { "browser": "WARNING" } });
        let session = browser.post("", json!({ "capabilities": { "alwaysMatch": wanted } }));
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        let metrics = json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        browser.devtools("Emulation.setDeviceMetricsOverride", metrics);
        browser
    }

    pub fn post(&self, path: &str, body: Value) -> Value {
        let response = minreq::post(format!("{}{path}", self.session)).with_body(body.to_string()).send().unwrap();
        let mut reply: Value = serde_json::from_slice(response.as_bytes()).unwrap();
        assert_eq!(response.status_code, 200, "{path} {body}: {}", reply["value"]["message"]);
        reply["value"].take()
    }

    pub fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.post("/goog/cdp/execute", json!({ "cmd": command, "params": parameters }))
    }

    /// Loads the page anew. `fragment` is empty or starts with `#`.
    pub fn open(&self, page: &Path, fragment: &str) {
        for url in ["about:blank".into(), format!("file://{}{fragment}", page.canonicalize().unwrap().display())] {
            self.post("/url", json!({ "url": url }));
        }
    }

    /// The value of a JavaScript expression, or of the promise that it gives.
    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        _ = minreq::delete(&self.session).send();
        _ = self.driver.kill();
        _ = self.driver.wait();
    }
}
