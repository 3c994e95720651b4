use crate::protocol::Side;
use crate::rulebook::RuleInfo;

#[derive(Clone, Copy, Debug)]
pub enum Selector {
    Area(&'static str),
    Rule(&'static RuleInfo),
}

impl Selector {
    pub fn names(self, rule: &RuleInfo) -> bool {
        match self {
            Selector::Area(area) => area == rule.area,
            Selector::Rule(named) => named.index == rule.index,
        }
    }

    /// What is said of a rule outweighs what is said of its area.
    pub fn closeness(self) -> u8 {
        match self {
            Selector::Area(_) => 1,
            Selector::Rule(_) => 2,
        }
    }
}

/// The rules and sides that are judged. Empty `sides` or `select` means all.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub sides: Vec<Side>,
    pub select: Vec<Selector>,
    pub ignore: Vec<Selector>,
}

impl Selection {
    pub fn admits(&self, rule: &RuleInfo, side: Side) -> bool {
        let closest = |selectors: &[Selector]| {
            selectors.iter().filter(|selector| selector.names(rule)).map(|selector| selector.closeness()).max()
        };
        let selected = if self.select.is_empty() { Some(0) } else { closest(&self.select) };
        (self.sides.is_empty() || self.sides.contains(&side)) && selected > closest(&self.ignore)
    }
}
