//! Turns what each host does into violations. A leading host gets its own, and all others share one.

use std::cmp::Reverse;

use indexmap::IndexMap;

use crate::rulebook::Rule;
use crate::rulebook::hosts::{Harm, Host, Loss, Report};
use crate::rules::Findings;
use crate::state::{Context, Message};

/// One thing that one host does.
pub struct Verdict<'a> {
    pub host: &'static Host,
    pub loss: Loss<'a>,
    pub report: Option<&'static Report>,
    pub message: &'a Message,
}

/// The verdicts on one message.
pub struct Verdicts<'a> {
    pub all: Vec<Verdict<'a>>,
    pub message: &'a Message,
    pub cx: &'a Context<'a>,
}

impl Verdicts<'_> {
    pub fn give(&self, rule: Rule, out: &mut Findings) {
        out.exercised(rule, self.message);
        if !self.all.is_empty() {
            self.report(rule, out);
        }
    }

    #[cold]
    fn report(&self, rule: Rule, out: &mut Findings) {
        let mut own = Vec::from_iter(self.all.iter().filter(|verdict| verdict.loss.rule == rule));
        own.sort_by_key(|verdict| Reverse((self.cx.leads(verdict.host), verdict.loss.harm)));
        let mut causes = IndexMap::<_, Vec<&Verdict>>::new();
        for verdict in own {
            let place = (verdict.message.location.sequence, verdict.loss.place.span().start);
            causes.entry((verdict.loss.topic, place)).or_default().push(verdict);
        }
        // Violations that are only counted would be added to the finding of another topic or host.
        let was_thorough = std::mem::replace(&mut out.is_thorough, true);
        for cause in causes.into_values() {
            let (leading, mut others): (Vec<_>, Vec<_>) = cause.into_iter().partition(|it| self.cx.leads(it.host));
            others.retain(|other| other.loss.harm >= Harm::Loss);
            match others.split_first() {
                Some((first, rest)) if leading.is_empty() => self.report_one(first, rest, out),
                _ => leading.into_iter().for_each(|verdict| self.report_one(verdict, &others, out)),
            }
        }
        out.is_thorough = was_thorough;
    }

    fn report_one(&self, verdict: &Verdict, others: &[&Verdict], out: &mut Findings) {
        let (host, loss, cx) = (verdict.host, &verdict.loss, self.cx);
        let titles = Vec::from_iter(others.iter().map(|other| other.host.title.as_str())).join(", ");
        let also = if others.is_empty() { String::new() } else { format!("; it also fails in {titles}") };
        let sharing = others.iter().filter(|_| !cx.leads(host)).map(|other| other.host);
        let names = Vec::from_iter([host].into_iter().chain(sharing).map(|host| host.name.as_str()));
        let basis = match (verdict.report, &host.measured) {
            (Some(report), _) => format!(" Reported in {} ({})", report.source, report.date),
            (None, Some(measured)) => format!(" Measured on {} {} ({})", host.title, measured.version, measured.date),
            (None, None) => String::new(),
        };
        let draft = out
            .report(loss.rule, verdict.message.at(loss.place), format!("{} {}{also}", host.title, loss.does))
            .help(format!("{}{basis}", loss.cure))
            .topic(format!("{}: {}", loss.topic, names.join(" ")))
            .hosts(names);
        match cx.leads(host) {
            // A bug report alone fails no run that did not ask for it.
            true if verdict.report.is_some() => draft.harm(loss.harm.min(Harm::Loss)),
            true => draft.harm(loss.harm),
            false => draft.for_other_hosts_if(cx.leading_hosts().next().is_some()),
        };
    }
}
