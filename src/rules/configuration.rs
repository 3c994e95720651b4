//! Faults in a host's configuration. The wire cannot show them, so `doctor` states them in actions.

use super::registry::PerRun;
use super::{Check, Findings};
use crate::capture::record::Action;
use crate::protocol::Side;
use crate::protocol::doctor::{DOUBTFUL, ENTRY_CHECKED, TOOLS_COMPARED};
use crate::rulebook::{Rule, RuleInfo};
use crate::state::{Context, WireLocation};

pub type Checks = PerRun<Configuration>;

#[derive(Default)]
pub struct Configuration;

impl Check for Configuration {
    fn action(&mut self, action: &Action, location: WireLocation, cx: &Context, out: &mut Findings) {
        let place = WireLocation { from: Side::Server, ..location };
        let statement = Statement { action, place, server: cx.configured_name.unwrap_or_default() };
        entry_invalid(&statement, out);
        command_not_found(&statement, out);
        variable_missing(&statement, out);
        wrong_transport(&statement, out);
        tool_name_shared(&statement, out);
        tool_lost_to_other_server(&statement, out);
    }
}

struct Statement<'a> {
    action: &'a Action,
    place: WireLocation,
    server: &'a str,
}

impl Statement<'_> {
    /// `looked_for` is the subject which says that the rule was put to the test.
    fn judge(&self, rule: Rule, looked_for: &str, out: &mut Findings) {
        let (Action { subject, detail, after, .. }, info) = (self.action, <&RuleInfo>::from(rule));
        let doubted = subject.strip_prefix(DOUBTFUL);
        if subject == looked_for {
            out.exercised(rule, self.place);
        } else if doubted.unwrap_or(subject) == info.name {
            let draft = out.report(rule, self.place, detail.as_deref().unwrap_or(info.summary)).topic(self.server);
            draft.help(after.clone().unwrap_or_else(|| info.help())).doubtful_if(doubted.is_some());
        }
    }
}

fn entry_invalid(statement: &Statement, out: &mut Findings) {
    statement.judge(Rule::EntryInvalid, ENTRY_CHECKED, out);
}

fn command_not_found(statement: &Statement, out: &mut Findings) {
    statement.judge(Rule::CommandNotFound, ENTRY_CHECKED, out);
}

fn variable_missing(statement: &Statement, out: &mut Findings) {
    statement.judge(Rule::VariableMissing, ENTRY_CHECKED, out);
}

fn wrong_transport(statement: &Statement, out: &mut Findings) {
    statement.judge(Rule::WrongTransport, ENTRY_CHECKED, out);
}

fn tool_name_shared(statement: &Statement, out: &mut Findings) {
    statement.judge(Rule::ToolNameShared, TOOLS_COMPARED, out);
}

fn tool_lost_to_other_server(statement: &Statement, out: &mut Findings) {
    statement.judge(Rule::ToolLostToOtherServer, TOOLS_COMPARED, out);
}
