//! The heat map's rows and columns, which every format draws.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::{ScenarioScore, ScenarioStatus, Scorecards, Total, percent};

/// A column for each client in each revision.
pub struct Grid<'a> {
    pub labels: Vec<&'a str>,
    pub revisions: Vec<&'a str>,
    pub rows: Vec<Row<'a>>,
}

pub struct Row<'a> {
    pub name: &'a str,
    /// It stands for an area, or for the whole exam.
    pub is_total: bool,
    pub cells: Vec<Cell<'a>>,
}

#[derive(Clone, Copy, Default)]
pub struct Cell<'a> {
    total: Total,
    /// The scenario's score; `None` in a row of totals.
    pub result: Option<&'a ScenarioScore>,
}

/// In lower case, each name is a CSS class of the HTML report.
#[derive(Clone, Copy, Debug)]
pub enum Heat {
    Full,
    High,
    Low,
    Zero,
}

impl<'a> Cell<'a> {
    /// Returns the cell's scenario and the reason, if it did not pass.
    pub fn failure(self) -> Option<(&'a ScenarioScore, &'a str)> {
        self.result.and_then(|result| Some((result, result.reason.as_deref()?)))
    }

    /// `None` where no scenario ran.
    pub fn heat(self) -> Option<Heat> {
        let heat = match percent(self.total.score()) {
            0 => Heat::Zero,
            1..60 => Heat::Low,
            60..100 => Heat::High,
            100.. => Heat::Full,
        };
        (self.total.scenarios > 0).then_some(heat)
    }

    pub fn figure(self) -> Option<String> {
        let is_expected = self.result.is_some_and(|result| result.status == ScenarioStatus::Expected);
        self.heat().map(|_| format!("{}{}", percent(self.total.score()), if is_expected { "*" } else { "" }))
    }
}

impl<'a> Grid<'a> {
    pub fn new(scorecards: &'a Scorecards) -> Grid<'a> {
        let labels = Vec::from_iter(scorecards.iter().map(|scorecard| scorecard.label.as_str()));
        let revisions =
            scorecards.iter().flat_map(|scorecard| &scorecard.scenarios).map(|result| result.revision.as_str());
        let revisions = Vec::from_iter(BTreeSet::from_iter(revisions));
        let row = |name, is_total| Row { name, is_total, cells: vec![Cell::default(); labels.len() * revisions.len()] };
        let (mut areas, mut whole) = (IndexMap::new(), row("all", true));
        for (client, result) in scorecards
            .iter()
            .enumerate()
            .flat_map(|(at, scorecard)| scorecard.scenarios.iter().map(move |result| (at, result)))
        {
            let column =
                client * revisions.len() + revisions.partition_point(|other| *other < result.revision.as_str());
            let name = result.name.rsplit_once('@').map_or(result.name.as_str(), |(name, _)| name);
            let (area, scenarios) =
                areas.entry(&result.area).or_insert_with(|| (row(&result.area, true), IndexMap::new()));
            for row in [&mut whole, area, scenarios.entry(name).or_insert_with(|| row(name, false))] {
                row.add(column, result);
            }
        }
        let rows = areas.into_values().flat_map(|(area, scenarios)| [area].into_iter().chain(scenarios.into_values()));
        Grid { rows: rows.chain([whole]).collect(), labels, revisions }
    }
}

impl<'a> Row<'a> {
    fn add(&mut self, column: usize, result: &'a ScenarioScore) {
        if let Some(cell) = self.cells.get_mut(column) {
            cell.total.add(result);
            // Of several trials, the worst explains the cell.
            let worse = cell.result.filter(|earlier| earlier.score < result.score);
            cell.result = worse.or(Some(result)).filter(|_| !self.is_total);
        }
    }
}
