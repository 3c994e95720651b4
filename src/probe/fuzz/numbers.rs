//! Numbers at and beyond a schema's bounds. None is large unless the schema demands it: any number may be a count.

use serde_json::Value as Json;

use super::role::Role;
use super::shape::Shape;

/// How far from the plain value a bound may lie and still be tried.
const REACH: f64 = 256.0;

pub struct Numbers {
    least: f64,
    most: f64,
    step: f64,
    role: Role,
}

impl Numbers {
    pub fn of(shape: &Shape, role: Role) -> Numbers {
        let multiple = shape.at_least("multipleOf").filter(|step| *step > 0.0);
        let step = multiple.unwrap_or(if shape.types().contains(&"integer") { 1.0 } else { 0.125 });
        let least = [
            shape.at_least("minimum").map(|bound| (bound / step).ceil()),
            shape.at_least("exclusiveMinimum").map(|bound| (bound / step).floor() + 1.0),
        ];
        let most = [
            shape.at_most("maximum").map(|bound| (bound / step).floor()),
            shape.at_most("exclusiveMaximum").map(|bound| (bound / step).ceil() - 1.0),
        ];
        let least = least.into_iter().flatten().fold(f64::NEG_INFINITY, f64::max) * step;
        let most = most.into_iter().flatten().fold(f64::INFINITY, f64::min) * step;
        Numbers { least, most, step, role }
    }

    /// The allowed number nearest to 1 or, for a delay, to 0.
    pub fn plain(&self) -> Json {
        json(self.centre())
    }

    /// Numbers that the schema probably allows.
    pub fn edges(&self) -> Vec<Json> {
        let edges = [0.0, -self.step.max(1.0), self.centre() + self.step, self.least, self.most];
        self.harmless(edges.into_iter().filter(|edge| (self.least..=self.most).contains(edge)))
    }

    /// Numbers that it probably refuses.
    pub fn outside(&self) -> Vec<Json> {
        self.harmless([self.least - self.step, self.most + self.step].into_iter())
    }

    fn centre(&self) -> f64 {
        let wanted = if self.role == Role::Delay { 0.0 } else { (1.0 / self.step).ceil() * self.step };
        wanted.min(self.most).max(self.least)
    }

    fn harmless(&self, numbers: impl Iterator<Item = f64>) -> Vec<Json> {
        let centre = self.centre();
        let highest = if self.role == Role::Delay { centre } else { centre + REACH };
        numbers.filter(|number| number.is_finite() && (centre - REACH..=highest).contains(number)).map(json).collect()
    }
}

fn json(number: f64) -> Json {
    let whole = number as i64;
    if whole as f64 == number { whole.into() } else { number.into() }
}
