use std::rc::Rc;

use super::{Check, Findings, Registry};
use crate::conversation::{Context, Evidence, Id, Locate, Message, Table};
use crate::protocol::Side;
use crate::protocol::names::meta;
use crate::rulebook::Rule;

pub fn register(checks: &mut Registry) {
    checks.per_session::<Progress>();
}

#[derive(Default)]
struct Progress {
    /// The latest update, by the side that reports and its token.
    latest: Table<(Side, Id), (f64, Evidence), 1024>,
}

impl Check for Progress {
    fn request(&mut self, request: &Rc<Message>, _: &Context, _: &mut Findings) {
        if let Some(token) = request.meta(meta::PROGRESS_TOKEN) {
            self.latest.remove(&(request.origin.from.peer(), Id::of(token)));
        }
    }

    fn notification(&mut self, update: &Rc<Message>, _: &Context, out: &mut Findings) {
        if update.method() == "notifications/progress" {
            self.not_increasing(update, out);
        }
    }
}

impl Progress {
    fn not_increasing(&mut self, update: &Message, out: &mut Findings) -> Option<()> {
        let (token, progress) = (update.param("progressToken")?, update.param("progress")?);
        let (value, place) = (progress.as_f64()?, update.at(progress));
        let (before, earlier) = self.latest.insert((update.origin.from, Id::of(token)), (value, place.evidence()))?;
        // Order holds only within one stream.
        if earlier.origin.exchange == update.origin.exchange {
            out.report_if(value <= before, Rule::ProgressNotIncreasing, place, || {
                format!("progress went from {before} to {value}")
            })
            .related(earlier, "the previous update for this token");
        }
        Some(())
    }
}
