//! Shares out the run's tool calls breadth first.
//!
//! Every case that calls tools asks for some turns. All turns are put in one order, and the budget pays for as many as
//! it can. Connections run side by side, so each gets its share beforehand, and timing never decides what is sent.

use std::collections::{BTreeMap, BTreeSet};

use super::{Case, Era, Random};

pub const OVER_BUDGET: &str = "the limit on tool calls (--max-calls) was reached";

/// The era, and the index of the case in it.
type CaseId = (usize, usize);

/// The tool calls that a case expects to make. Round trips may add a few.
#[derive(Clone, Default)]
pub struct Demand {
    pub calls_per_turn: usize,
    /// One for each input, or for each call that the case can do without.
    pub turns: usize,
    /// The tool that the case is about.
    pub tool: Option<String>,
}

#[derive(Clone, Copy)]
struct Turn {
    case: CaseId,
    calls: usize,
    is_first: bool,
}

/// The share of one connection.
#[derive(Default)]
pub struct Budget {
    /// In the order in which they are paid for.
    turns: Vec<Turn>,
    pub left: usize,
}

/// What one case may spend.
#[derive(Clone, Copy, Default)]
pub struct Allowance {
    pub turns: usize,
    /// No call is sent once this is 0.
    pub calls: usize,
    /// How many of `calls` the first turns of this case and of later ones need.
    pub reserved: usize,
    /// A call was wanted and not sent.
    pub was_exceeded: bool,
}

impl Allowance {
    pub fn has_spare(&self) -> bool {
        self.calls > self.reserved
    }
}

impl Budget {
    pub fn of_run(eras: &[Era], calls: usize, seed: u64) -> Budget {
        let cases = eras
            .iter()
            .enumerate()
            .flat_map(|(number, era)| era.cases.iter().enumerate().map(move |(index, case)| ((number, index), case)));
        let calling = cases.filter(|(_, case)| case.skipped.is_none() && case.demand.turns > 0);
        // A case that runs last floods the server, and only gets what nothing else wants.
        let (floods, others): (Vec<_>, Vec<_>) = calling.partition(|(_, case)| case.is_last);
        let mut turns = Vec::new();
        for cases in [breadth_first(others, seed), floods] {
            for round in 0..cases.iter().map(|(_, case)| case.demand.turns).max().unwrap_or(0) {
                let waiting = cases.iter().filter(|(_, case)| case.demand.turns > round);
                turns.extend(waiting.map(|(id, case)| Turn {
                    case: *id,
                    calls: case.demand.calls_per_turn,
                    is_first: round == 0,
                }));
            }
        }
        Budget { turns, left: calls }
    }

    /// How many calls all of the turns would take.
    pub fn wanted(&self) -> usize {
        self.turns.iter().map(|turn| turn.calls).sum()
    }

    /// Gives each group of cases the turns that the whole budget pays for, and a part of any surplus.
    pub fn split(&self, groups: &[BTreeSet<CaseId>]) -> Vec<Budget> {
        let paid = Vec::from_iter(self.paid_turns(|_| true));
        let mut shares = Vec::from_iter(groups.iter().map(|group| Budget {
            turns: self.turns.iter().filter(|turn| group.contains(&turn.case)).copied().collect(),
            left: paid.iter().filter(|turn| group.contains(&turn.case)).map(|turn| turn.calls).sum(),
        }));
        let mut promised: usize = shares.iter().map(|share| share.left).sum();
        let mut surplus = self.left - promised;
        for share in &mut shares {
            let extra = (surplus as u128 * share.left as u128).checked_div(promised as u128).unwrap_or(0) as usize;
            (promised, surplus) = (promised - share.left, surplus - extra);
            share.left += extra;
        }
        shares
    }

    /// Cases run in the order of their ids, so what the earlier ones did not spend is shared among the rest.
    pub fn allowance(&self, case: CaseId, demand: &Demand) -> Allowance {
        let mut allowance = Allowance::default();
        for turn in self.paid_turns(|other| other >= case) {
            allowance.turns += usize::from(turn.case == case);
            allowance.reserved += if turn.is_first { turn.calls } else { 0 };
        }
        Allowance { calls: if allowance.turns > 0 || demand.turns == 0 { self.left } else { 0 }, ..allowance }
    }

    /// Returns true if a call can be made that leaves every case after `case` its first turn.
    pub fn has_spare_after(&self, (era, index): CaseId) -> bool {
        self.allowance((era, index + 1), &Demand::default()).has_spare()
    }

    fn paid_turns(&self, is_waiting: impl Fn(CaseId) -> bool) -> impl Iterator<Item = &Turn> {
        let waiting = self.turns.iter().filter(move |turn| is_waiting(turn.case));
        let paid = waiting.scan(self.left, |left, turn| {
            let is_paid = (*left > 0).then_some(turn.calls <= *left)?;
            *left -= if is_paid { turn.calls } else { 0 };
            Some(is_paid.then_some(turn))
        });
        paid.flatten()
    }
}

/// One case of each kind comes first, then one case of each tool, and then the tools take turns with the rest.
fn breadth_first(cases: Vec<(CaseId, &Case)>, seed: u64) -> Vec<(CaseId, &Case)> {
    let (mut by_tool, mut ranked) = (BTreeMap::<&str, Vec<_>>::new(), Vec::new());
    for (id, case) in cases {
        match &case.demand.tool {
            Some(tool) => by_tool.entry(tool).or_default().push((id, case)),
            None => ranked.push((1, (id, case))),
        }
    }
    // Where the budget cannot reach every tool, another seed reaches others.
    let mut tools = Vec::from_iter(by_tool);
    tools.sort_by_cached_key(|(tool, _)| Random::labelled(seed, tool).next());
    for (number, (_, mut own)) in tools.into_iter().enumerate() {
        // Each tool starts on another kind, so that all kinds advance together.
        if let Some(rest) = own.get_mut(1..).filter(|rest| !rest.is_empty()) {
            rest.rotate_left(number % rest.len());
        }
        ranked.extend(own.into_iter().enumerate());
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    let mut kinds = BTreeSet::new();
    let (first_of_kind, others): (Vec<_>, Vec<_>) =
        ranked.into_iter().map(|(_, case)| case).partition(|(_, case)| kinds.insert(case.kind()));
    [first_of_kind, others].concat()
}

/// The inputs that `turns` pay for, in their order. The first is the plainest and stays; the seed picks the others.
pub fn inputs_within(case: &Case, turns: usize, seed: u64) -> Vec<&serde_json::Value> {
    let (mut inputs, mut rng) = (Vec::from_iter(&case.inputs), Random::labelled(seed, &case.name));
    while case.demand.tool.is_some() && inputs.len() > turns.max(1) {
        inputs.remove(1 + rng.below(inputs.len() - 1));
    }
    inputs
}
