//! What a server with views offers a host without MCP Apps. No tool is called, so their text is not seen.

use std::sync::Arc;

use crate::capture::provocation;
use crate::capture::record::{Action, ActionKind};
use crate::engine::Report;
use crate::probe::{ClientSession, Failure, NoUser, Opening, ProbeContext, Server, delete_capture};
use crate::protocol::apps::Visibility;
use crate::protocol::names::code;
use crate::report::words::listed;
use crate::rulebook::Rule;
use crate::state::ListKind;
use crate::syntax::text::quote;

/// Opens `server` again, as `name`, and adds what it shows to `report`. Its first process must have ended, since it
/// may hold a lock or a port.
pub fn check(
    context: &Arc<ProbeContext>,
    opening: &Opening,
    server: &Server,
    name: &str,
    report: &mut Report,
) -> anyhow::Result<()> {
    let (revisions, transport) = (vec![server.revision], Some(server.transport));
    let opening = Opening { revisions, transport, declares_apps: false, actions: Vec::new(), ..opening.clone() };
    // A refusal is legal, and a crash or an internal error is not.
    let (second, what, is_broken) = match ClientSession::open(context, &opening, Arc::new(NoUser))? {
        Ok(mut session) => {
            let failure = session.list(ListKind::Tools).failure;
            let is_broken = match &failure {
                Some(Failure::Error(error)) => error["code"] == code::INTERNAL_ERROR,
                Some(Failure::Status(status)) => *status >= 500,
                other => matches!(other, Some(Failure::Other(_))),
            };
            let unlisted = failure.map(|failure| format!("does not list its tools: {failure}"));
            let what = unlisted.unwrap_or_else(|| difference(server, &session.server()));
            (session.close()?, what, is_broken)
        }
        Err(unopened) => {
            let problem = unopened.report.outcomes.first().and_then(|outcome| outcome.problem());
            let has_exited = problem.and_then(|problem| problem.rule).is_some_and(|rule| rule.is(Rule::ServerExited));
            let what = format!("does not open: {}", problem.map_or(&unopened.why, |problem| &problem.cause));
            (unopened.report, what, has_exited || unopened.status >= Some(500))
        }
    };
    let text = context.text_redactor().redact_text(format!("for a host without MCP Apps, {} {what}", quote(name)));
    if is_broken {
        let action = Action::new(ActionKind::Provoke, provocation::NO_FALLBACK, Some(text));
        let mut judged = ClientSession::record_only(context, &[action])?;
        judged.outcomes.clear();
        report.merge(judged);
    } else {
        delete_capture(&second);
        report.note(text);
    }
    Ok(())
}

fn difference(with_views: &Server, plain: &Server) -> String {
    let for_model = with_views.tools.iter().filter(|tool| Visibility::of(&tool.definition).model);
    let gone = for_model.filter(|tool| plain.tools.iter().all(|kept| kept.name != tool.name));
    match Vec::from_iter(gone.map(|tool| quote(&tool.name))) {
        gone if gone.is_empty() => "keeps its tools; `mcplint probe` checks their text".to_owned(),
        gone => format!("leaves out {}", listed(gone)),
    }
}
