//! Times a page of `reloom view` in headless Chromium: its opening, and the frames while its first kernel scrolls.
//!
//! Without a page it makes two, of kernels that do not roll up: one of 20,000 instructions, and 1,000 of 2,000 each.

#[path = "../../../crates/reloom-view/tests/browser/driver.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod driver;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use driver::{Browser, Engine};
use serde_json::{Value, json};

use crate::statistics::percentile;

const ROUNDS: usize = 5;

/// Milliseconds from the start of loading until all is loaded and a frame with the code has been drawn.
const OPENED: &str = "new Promise(function check(done) {
    requestAnimationFrame(() => setTimeout(() => document.body.ariaBusy === 'true' ? check(done) : done(performance.now()))) })";

/// The median, the 95th percentile and the longest of 100 frames, in each of which both panes move by `step` pixels.
const FRAMES: &str = "(async step => {
    const frame = () => new Promise(requestAnimationFrame), times = [];
    for (let last = await frame(); times.length < 100; ) {
        for (const pane of document.querySelectorAll('.code')) pane.scrollTop = (pane.scrollTop + step) % (pane.scrollHeight - pane.clientHeight);
        times.push(-last + (last = await frame()));
    }
    times.sort((a, b) => a - b);
    return [times[50], times[95], times[99]];
})";

fn long_page(steps: u32) -> Result<String> {
    let step = |at: u32| {
        let (operation, noise) = (["xor.b32", "mul.lo.u32", "max.u32"][at.count_ones() as usize % 3], at.pow(2) | 1);
        format!(
            "ld.global.u32 %r, [%in+{}];\n{operation} %r, %r, {noise};\nadd.u32 %r, %r, %t;\nst.global.u32 [%out+{}], %r;\n",
            noise % 9973 * 4,
            at * 4
        )
    };
    let ptx = format!(
        ".entry long_one(.param .u64 in, .param .u64 out) {{\n.reg .b32 %r, %t;\n.reg .b64 %in, %out;
ld.param.u64 %in, [in];\nld.param.u64 %out, [out];\nmov.u32 %t, %tid.x;\n{}ret;\n}}",
        (0..steps).map(step).collect::<String>()
    );
    let input = reloom::Input::read("long.ptx", ptx.as_bytes())?;
    Ok(reloom_view::page("long.ptx", &input.parts(&Default::default())?, &Default::default(), |_| ())?.0)
}

/// The page with its one kernel under many names, so that it is decompiled only once.
fn repeated(page: &str, count: usize) -> Result<String> {
    let between = |start: &str| Some(page.split_once(start)?.1.split_once("</script>")?.0);
    let (index, detail) = between("id=\"index\">").zip(between("id=\"kernel0\">")).context("the page has no data")?;
    let mut rows: Value = serde_json::from_str(index)?;
    let row = |number: usize| {
        let mut row = rows["kernels"][0].clone();
        ["name", "symbol", "family", "label"].into_iter().for_each(|key| row[key] = format!("kernel{number}").into());
        row
    };
    rows["kernels"] = (0..count).map(row).collect();
    let details: String =
        (1..count).map(|it| format!("<script type=\"text/plain\" id=\"kernel{it}\">{detail}</script>\n")).collect();
    Ok(page.replace(index, &rows.to_string()).replace("</body>", &format!("{details}</body>")))
}

pub fn run(page: Option<&Path>) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let write = |name: &str, html: &str| fs::write(scratch.path().join(name), html).map(|()| scratch.path().join(name));
    let pages = match page {
        Some(page) => vec![page.into()],
        None => vec![write("long.html", &long_page(4999)?)?, write("many.html", &repeated(&long_page(499)?, 1000)?)?],
    };
    let blank = write("blank.html", "")?;
    pages.iter().try_for_each(|page| measure(&Browser::start(Engine::Chromium), &blank, page))
}

fn measure(browser: &Browser, blank: &Path, page: &Path) -> Result<()> {
    let devtools = |command: &str, parameters: Value| {
        browser.post("/goog/cdp/execute", json!({ "cmd": command, "params": parameters }))
    };
    let time = |page: &Path| {
        browser.open(page, "");
        browser.evaluate(OPENED).as_f64().unwrap_or(f64::NAN)
    };
    let (empty, own): (Vec<f64>, Vec<f64>) = (0..ROUNDS).map(|_| (time(blank), time(page))).unzip();
    let ([empty, median], worst) = ([&empty, &own].map(|it| percentile(it, 50)), percentile(&own, 100));
    println!(
        "a page of {:.1} MB opens in {median:.0} ms, and at worst {worst:.0} ms",
        fs::metadata(page)?.len() as f64 / 1e6
    );
    println!("  which is {:.1} times the {empty:.0} ms of an empty one", median / empty);
    println!(
        "{}",
        browser.evaluate(
            "document.getElementById('matches').textContent + '; ' + document.querySelector('#resources').innerText"
        )
    );
    // The page's own work, which other load on the machine does not lengthen.
    devtools("Performance.enable", json!({ "timeDomain": "threadTicks" }));
    let worked = || {
        let metrics = devtools("Performance.getMetrics", json!({}));
        let tasks = metrics["metrics"].as_array().into_iter().flatten().find(|it| it["name"] == "TaskDuration");
        tasks.and_then(|it| it["value"].as_f64()).unwrap_or(f64::NAN)
    };
    for (name, step) in [("at rest", 0), ("scrolling 100 pixels a frame", 100), ("jumping 2,000 pixels a frame", 2000)]
    {
        let (before, times) = (worked(), browser.evaluate(&format!("{FRAMES}({step})")));
        let [median, most, longest] = [0, 1, 2].map(|at| times[at].as_f64().unwrap_or(f64::NAN));
        println!("{name}: a frame takes {median:.1} ms, {most:.1} at the 95th percentile, and {longest:.1} at worst");
        println!("  of which the page's thread works for {:.1} ms", (worked() - before) * 1000.0 / 100.0);
    }
    Ok(())
}
