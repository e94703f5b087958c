//! A headless browser, driven with the few WebDriver commands that are needed.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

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

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Engine {
    Chromium,
    Firefox,
}

pub struct Browser {
    pub engine: Engine,
    pub downloads: TempDir,
    driver: Child,
    /// The address of the session.
    session: String,
}

impl Engine {
    fn capabilities(self, downloads: &Path) -> Value {
        // Chromium's sandbox refuses to start as root.
        let is_root = std::fs::metadata("/proc/self").is_ok_and(|it| it.uid() == 0);
        let switches: Vec<&str> = SWITCHES.into_iter().chain(is_root.then_some("--no-sandbox")).collect();
        match self {
            Engine::Chromium => json!({
                "goog:chromeOptions": { "args": switches, "prefs": { "download.default_directory": downloads } },
                "goog:loggingPrefs": { "browser": "WARNING" },
            }),
            Engine::Firefox => json!({ "moz:firefoxOptions": {
                "args": ["-headless"],
                "prefs": {
                    "browser.download.dir": downloads,
                    "browser.download.folderList": 2,
                    "browser.download.alwaysOpenPanel": false,
                },
            } }),
        }
    }
}

impl Browser {
    pub fn start(engine: Engine) -> Self {
        let (program, options, announcement): (_, &[&str], _) = match engine {
            Engine::Chromium => ("chromedriver", &["--port=0"], "successfully on port "),
            Engine::Firefox => ("geckodriver", &["--port=0", "--websocket-port=0"], "Listening on 127.0.0.1:"),
        };
        let driver = Command::new(program).args(options).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
        let driver = driver.unwrap_or_else(|_| panic!("this needs {program}, which `scripts/test` installs"));
        let mut browser = Self { engine, downloads: TempDir::new().unwrap(), driver, session: String::new() };
        let mut lines = BufReader::new(browser.driver.stdout.take().unwrap()).lines().map_while(Result::ok);
        let port = lines.find_map(|line| line.split_once(announcement)?.1.trim_end_matches('.').parse::<u16>().ok());
        // A pipe that nobody reads would stop the driver.
        std::thread::spawn(move || lines.for_each(drop));
        browser.session = format!("http://127.0.0.1:{}/session", port.expect("the driver starts"));
        let wanted = engine.capabilities(browser.downloads.path());
        let session = browser.post("", json!({ "capabilities": { "alwaysMatch": wanted } }));
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser.post("/timeouts", json!({ "script": 240_000 }));
        browser.post("/window/rect", json!({ "width": 1400, "height": 900 }));
        browser
    }

    fn send(&self, request: minreq::Request) -> Value {
        let response = request.with_timeout(300).send().unwrap();
        let mut reply: Value = serde_json::from_slice(response.as_bytes()).unwrap();
        assert_eq!(response.status_code, 200, "{}", reply["value"]["message"]);
        reply["value"].take()
    }

    pub fn get(&self, path: &str) -> Value {
        self.send(minreq::get(format!("{}{path}", self.session)))
    }

    pub fn post(&self, path: &str, body: Value) -> Value {
        let request = minreq::post(format!("{}{path}", self.session)).with_header("Content-Type", "application/json");
        self.send(request.with_body(body.to_string()))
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
