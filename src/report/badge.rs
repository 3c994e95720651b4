//! `--badge`: the grade of the side that did worst, as an SVG image for a README.

use super::Report;
use super::exam::{self, Total};
use super::score::{self, SideScore};

const PADDING: usize = 6;
const GREY: &str = "#6e7781";

pub fn render(report: &Report) -> String {
    if report.is_inconclusive() {
        return draw("MCP: incomplete", &[("MCP", "#444c56"), ("incomplete", GREY)]);
    }
    if let Some(total) = report.scorecards.own.as_ref().map(Total::of) {
        let score = exam::percent(total.score());
        let (figure, extent) = (score.to_string(), format!("{}/{} scenarios", total.passed, total.scenarios));
        let panels = [("MCP exam", "#444c56"), (&figure, colour(score::grade(score))), (&extent, GREY)];
        return draw(&format!("MCP exam: {}", total.sentence()), &panels);
    }
    let sides = score::by_side(report);
    // Among equals the server, whose README it most likely is.
    let worst = sides.iter().rev().filter(|side| side.score.grade().is_some()).min_by_key(|side| side.score.capped());
    let Some(scored @ SideScore { side, score, .. }) = worst else {
        return draw("MCP: no score", &[("MCP", "#444c56"), ("no score", GREY)]);
    };
    let colour = colour(score.grade());
    let (label, grade) = (format!("MCP {side}"), score.grade_and_score().unwrap_or_default());
    let extent = format!("{}/{} rules", score.exercised(), score.applicable);
    let extent = if scored.lacks_tool_call { format!("{extent}, no tool called") } else { extent };
    let title = format!("{label}: {grade}, {}", scored.remarks().join(", "));
    draw(&title, &[(&label, "#444c56"), (&grade, colour), (&extent, GREY)])
}

fn colour(grade: Option<char>) -> &'static str {
    match grade {
        Some('A') => "#1a7f37",
        Some('B') => "#5c7c0a",
        Some('C') => "#9a6700",
        Some('D') => "#bc4c00",
        _ => "#cf222e",
    }
}

/// Each text is fitted to its panel, so the viewer's fonts do not matter.
fn draw(title: &str, panels: &[(&str, &str)]) -> String {
    let (mut shapes, mut x) = (String::new(), 0);
    for (text, colour) in panels {
        let length: usize = text.chars().map(advance).sum();
        let (width, start) = (length + 2 * PADDING, x + PADDING);
        shapes += &format!(
            "    <rect x=\"{x}\" width=\"{width}\" height=\"20\" fill=\"{colour}\"/>\n    \
             <text x=\"{start}\" y=\"14\" textLength=\"{length}\">{text}</text>\n"
        );
        x += width;
    }
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{x}" height="20" role="img" aria-label="{title}">
  <title>{title}</title>
  <clipPath id="round"><rect width="{x}" height="20" rx="3"/></clipPath>
  <g clip-path="url(#round)" fill="#fff" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11">
{shapes}  </g>
</svg>
"##
    )
}

/// About as wide as in Verdana at 11 pixels.
fn advance(c: char) -> usize {
    match c {
        'i' | 'l' => 3,
        ' ' | 't' => 4,
        'r' | '/' | '-' => 5,
        'c' | 's' => 6,
        'A'..='Z' => 8,
        _ => 7,
    }
}
