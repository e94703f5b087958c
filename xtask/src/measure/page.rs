//! Times a page of `reloom view` in headless Chromium: its opening, and the frames while its first kernel scrolls.
//!
//! Without a page it makes one, for a kernel of 20,000 instructions that do not roll up.

#[path = "../../../crates/reloom-view/tests/browser/driver.rs"]
mod driver;

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde_json::json;

use crate::statistics::percentile;

const ROUNDS: usize = 5;

/// Milliseconds from the start of loading until a frame with the code has been drawn.
const OPENED: &str = "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))";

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

fn long_page() -> Result<String> {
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
        (0..4999).map(step).collect::<String>()
    );
    let input = reloom::Input::read("long.ptx", ptx.as_bytes())?;
    Ok(reloom_view::page("long.ptx", &input, &input.kernels(&Default::default())?, &Default::default())?.html)
}

pub fn run(page: Option<&Path>) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let (blank, made) = (scratch.path().join("blank.html"), scratch.path().join("long.html"));
    fs::write(&blank, "")?;
    let page = match page {
        Some(page) => page.into(),
        None => fs::write(&made, long_page()?).map(|()| made)?,
    };
    let browser = driver::Browser::start(1400, 800);
    for (name, page) in [("an empty page", &blank), ("the page", &page)] {
        let time = |_| {
            browser.open(page, "");
            browser.evaluate(OPENED).as_f64().unwrap_or(f64::NAN)
        };
        let times: Vec<f64> = (0..ROUNDS).map(time).collect();
        println!("{name} opens in {:.0} ms, and at worst {:.0} ms", percentile(&times, 50), percentile(&times, 100));
    }
    println!(
        "{}",
        browser.evaluate(
            "document.getElementById('matches').textContent + '; ' + document.querySelector('#resources').innerText"
        )
    );
    // The page's own work, which other load on the machine does not lengthen.
    browser.devtools("Performance.enable", json!({ "timeDomain": "threadTicks" }));
    let worked = || {
        let metrics = browser.devtools("Performance.getMetrics", json!({}));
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
