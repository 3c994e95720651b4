//! The scores of each side, and the rules behind them.

use super::text;
use crate::engine::Tally;
use crate::report::score::{self, Score, SideScore};
use crate::report::{Report, words};
use crate::rulebook::{self, RuleInfo};

pub fn cards(report: &Report, sides: &[SideScore]) -> String {
    let card = |scored @ SideScore { side, score, .. }: &SideScore| {
        let findings = words::outcome(report.findings.iter().filter(|finding| finding.side == *side));
        format!(
            "<div class=card><div class=\"grade {0}\">{0}</div><div><h3>{side} <span class=dim>{1}</span></h3>\
             <p><b>Score {2}</b>, <span{6}>strict {3}</span>; {findings}</p><p class=dim>{4}<br>{5}</p></div></div>\n",
            score::shown(score.grade()),
            text(&words::implementations(report, *side)),
            score::shown(score.capped()),
            score::shown(score.strict()),
            score.passes(),
            scored.remarks().join("; "),
            if score.strict() == Some(0) { " class=failed" } else { "" },
        )
    };
    sides.iter().map(card).collect()
}

pub fn coverage(report: &Report, sides: &[SideScore]) -> String {
    let table = |scored: &SideScore| {
        let rows: String = scored.areas.iter().map(|(name, score)| area(report, scored, name, score)).collect();
        format!(
            "<h3>{}</h3>\n<div class=coverage><div class=\"columns dim\"><span>area</span><span>score</span>\
             <span>strict</span><span>MUSTs passed</span><span>SHOULDs passed</span><span>exercised</span></div>\n\
             {rows}</div>\n",
            scored.side
        )
    };
    sides.iter().map(table).collect()
}

fn area(report: &Report, SideScore { side, .. }: &SideScore, name: &str, score: &Score) -> String {
    let rule = |rule: &RuleInfo| {
        let tally = score::tally_of(report, rule, *side);
        let (class, status) = match tally {
            Some(Tally { failed: true, level, .. }) => ("failed", format!("failed ({level})")),
            Some(Tally { level, .. }) => ("passed", format!("passed ({level})")),
            None if score::applies(report, rule, *side) => ("dim", "not exercised".to_owned()),
            None => return None,
        };
        Some(format!("<li><span class={class}>{status}</span><code>{}</code></li>", text(rule.name)))
    };
    let rules: String = rulebook::all().filter(|rule| rule.area == name).filter_map(rule).collect();
    let share = |count: u32| 100 * count / score.applicable.max(1);
    let extent = match score.applicable {
        0 => "advice only".to_owned(),
        applicable => format!("{} of {applicable}", score.exercised()),
    };
    let passed = score.must.passed + score.should.passed;
    format!(
        "<details><summary class=columns><span>{}</span><span>{1}{2}</span><span>{3}</span>\
         <span>{4}</span><span>{5}</span><span>{6}</span><span class=meter>\
         <span class=passed style=\"width:{7}%\"></span><span class=failed style=\"width:{8}%\"></span></span>\
         </summary><ul>{rules}</ul></details>\n",
        text(name),
        score.grade().map(|grade| format!("<b class={grade}>{grade}</b> ")).unwrap_or_default(),
        score::shown(score.capped()),
        score::shown(score.strict()),
        score.must,
        score.should,
        extent,
        share(passed),
        share(score.exercised() - passed),
    )
}
