//! What axe finds, and the contrast of every colour of code on every background of a row.

use serde_json::json;

use crate::kernels::diff_page;
use crate::tab::{ESCAPE, Tab};
use crate::{MATMUL, kernel};

const FINDINGS: &str = "axe.run().then(it => it.violations.filter(it => ['serious', 'critical'].includes(it.impact))
    .map(it => [it.id, it.nodes[0].html, it.nodes[0].failureSummary]))";
/// The pairs under WCAG's 4.5 to 1.
const WEAK_CONTRASTS: &str = "['', 'pointed', 'marked', 'selected', 'added', 'removed'].flatMap(state =>
    ['gutter', 'badge', 'comment', 'keyword', 'type', 'register', 'number', 'string', 'word'].flatMap(className => {
        const row = Object.assign(document.createElement('div'), { className: `row ${state}` });
        const word = row.appendChild(Object.assign(document.createElement('span'), { className }));
        document.querySelector('#source .rows').append(row);
        const parse = (colour) => new axe.commons.color.Color().parseString(colour);
        const colours = [getComputedStyle(row).backgroundColor, getComputedStyle(word).color].map(parse);
        row.remove();
        return axe.commons.color.getContrast(...colours) >= 4.5 ? [] : `${className} on ${state}`;
    }))";

fn add_axe(tab: &Tab) {
    let path = std::env::var("AXE_SCRIPT").expect("this needs axe, which `scripts/test` installs");
    let script = json!(std::fs::read_to_string(path).unwrap());
    tab.evaluate(&format!(
        "document.head.append(Object.assign(document.createElement('script'), {{ textContent: {script} }}))"
    ));
}

fn check_both_themes(tab: &Tab) {
    for theme in ["light", "dark"] {
        tab.evaluate(&format!("document.documentElement.dataset.theme = '{theme}'"));
        assert_eq!(tab.evaluate(FINDINGS), json!([]), "{theme}");
        assert_eq!(tab.evaluate(WEAK_CONTRASTS), json!([]), "{theme}");
    }
}

pub fn nothing_serious_is_found_in_either_theme(tab: &Tab) {
    tab.show(&diff_page());
    add_axe(tab);
    check_both_themes(tab);

    let others = [kernel("_Z4tileILi1EEvPi", "add.u32 %r, %r99, 1;"), kernel("_Z4tileILi2EEvPi", "mov.u32 %r, %smid;")];
    tab.view(&format!("{MATMUL}{}", others.concat()));
    add_axe(tab);
    tab.press("]");
    check_both_themes(tab);
    tab.press(&format!("[fsum{ESCAPE}"));
    tab.click("#source .row", "j < 16");
    check_both_themes(tab);
    tab.press("r");
    check_both_themes(tab);
    tab.press(&ESCAPE.to_string());
}
