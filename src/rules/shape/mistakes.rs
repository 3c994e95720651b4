//! The rules that each report one kind of `Mistake` that the walker finds.
//!
//! The tables in `src/protocol/shapes` say what each member must be, and `walk.rs` there checks a message against them.
//! Search that folder for a rule's `Mistake` to find its conditions and its message.

use super::clauses::broken_by;
use crate::protocol::shapes::{Confidence, Fault, Mistake, Mistakes};
use crate::protocol::{Revisions, apps};
use crate::rulebook::{Level, Rule, RuleInfo};
use crate::rules::Findings;
use crate::rules::findings::Draft;
use crate::state::{Locate, Message, MessageKind};
use crate::syntax::text::quote;

/// A fault that a walk has found, or the end of a walk that has looked for `mistakes`.
pub struct WalkEvent<'a> {
    message: &'a Message,
    mistakes: Mistakes,
    revisions: Revisions,
    /// The message is the request whose result a task delivers, and otherwise the walked one again.
    found: Option<(&'a Message, &'a Fault<'a>)>,
}

impl<'a> WalkEvent<'a> {
    pub fn found(message: &'a Message, request: &'a Message, fault: &'a Fault<'a>) -> WalkEvent<'a> {
        let mut mistakes = Mistakes::default();
        mistakes.add(fault.mistake);
        WalkEvent { message, mistakes, revisions: fault.revisions, found: Some((request, fault)) }
    }

    pub fn finished(message: &'a Message, mistakes: Mistakes, revisions: Revisions) -> WalkEvent<'a> {
        WalkEvent { message, mistakes, revisions, found: None }
    }

    #[inline(always)]
    fn report(&self, mistake: Mistake, rule: Rule, out: &mut Findings) {
        self.report_at_most(mistake, rule, Level::Must, out);
    }

    #[inline(always)]
    fn report_at_most(&self, mistake: Mistake, rule: Rule, max_level: Level, out: &mut Findings) {
        if self.mistakes.contains(mistake) {
            self.give_verdict(rule, max_level, out);
        }
    }

    #[inline(never)]
    fn give_verdict(&self, rule: Rule, max_level: Level, out: &mut Findings) {
        match self.found {
            Some((request, fault)) => report_fault(rule, self.message, request, fault, max_level, out),
            None => out.exercised(rule, self.message.under(self.revisions)),
        }
    }
}

#[cold]
fn report_fault(rule: Rule, message: &Message, request: &Message, fault: &Fault, max_level: Level, out: &mut Findings) {
    let level = match fault.confidence {
        Confidence::Firm => max_level,
        Confidence::Doubtful => max_level.min(Level::Should),
        Confidence::Informal => Level::Advice,
    };
    let topic = if level == Level::Must { fault.topic.clone() } else { format!("{} ({level})", fault.topic) };
    let draft =
        out.report(rule, message.at(fault.at).under(fault.revisions), &fault.message).topic(topic).at_most(level);
    let draft = draft.reworded(|evidence| with_subject(message, request, evidence.entry.as_deref(), &fault.message));
    let is_claimed = |id: &&str| <&RuleInfo>::from(rule).clauses.iter().any(|clause| clause.id == *id);
    broken_by(message, fault).filter(is_claimed).fold(draft, Draft::clause);
}

/// Names the tool, prompt or resource that a fault lies in. `entry` is its name in a list.
fn with_subject(message: &Message, request: &Message, entry: Option<&str>, said: &str) -> Option<String> {
    let noun = match request.method() {
        "tools/list" | "tools/call" => "tool",
        "prompts/list" | "prompts/get" => "prompt",
        "resources/templates/list" => "template",
        _ => "resource",
    };
    let part = match (entry, message.kind) {
        (Some(_), _) => "",
        (None, MessageKind::Request) => "a request for ",
        (None, _) => "the result of ",
    };
    // A URI that is itself at fault is in the message already.
    let name = quote(entry.or(request.target()).filter(|_| message.error().is_none())?);
    let own_lack =
        said.split_once(&format!("{noun} needs ")).filter(|(article, _)| matches!(*article, "a " | "a resource "));
    (!said.contains(&name) || matches!(noun, "tool" | "prompt")).then(|| match own_lack.filter(|_| entry.is_some()) {
        Some((_, needed)) => format!("{noun} {name} needs {needed}"),
        None => format!("in {part}{noun} {name}, {said}"),
    })
}

#[inline(never)]
pub fn judge(event: &WalkEvent, out: &mut Findings) {
    required_member_missing(event, out);
    optional_member_null(event, out);
    member_wrong_type(event, out);
    value_not_allowed(event, out);
    number_out_of_range(event, out);
    content_type_unknown(event, out);
    input_request_unknown(event, out);
    input_schema_not_object(event, out);
    output_schema_not_object(event, out);
    elicitation_schema_not_flat(event, out);
    member_misspelled(event, out);
    too_many_completions(event, out);
    input_key_repeated(event, out);
    base64_invalid(event, out);
    uri_invalid(event, out);
    uri_template_invalid(event, out);
    icon_source_unsafe(event, out);
    mime_type_invalid(event, out);
    timestamp_invalid(event, out);
    trace_context_invalid(event, out);
    meta_key_invalid(event, out);
    meta_prefix_not_reversed(event, out);
    extension_id_invalid(event, out);
}

fn required_member_missing(event: &WalkEvent, out: &mut Findings) {
    event.report(Mistake::Missing, Rule::RequiredMemberMissing, out);
}

fn optional_member_null(event: &WalkEvent, out: &mut Findings) {
    event.report(Mistake::Null, Rule::OptionalMemberNull, out);
}

fn member_wrong_type(event: &WalkEvent, out: &mut Findings) {
    event.report(Mistake::Type, Rule::MemberWrongType, out);
}

fn value_not_allowed(event: &WalkEvent, out: &mut Findings) {
    event.report(Mistake::Value, Rule::ValueNotAllowed, out);
}

fn number_out_of_range(event: &WalkEvent, out: &mut Findings) {
    event.report(Mistake::Range, Rule::NumberOutOfRange, out);
}

fn content_type_unknown(event: &WalkEvent, out: &mut Findings) {
    event.report(Mistake::ContentType, Rule::ContentTypeUnknown, out);
}

fn input_request_unknown(event: &WalkEvent, out: &mut Findings) {
    event.report(Mistake::InputRequest, Rule::InputRequestUnknown, out);
}

fn input_schema_not_object(event: &WalkEvent, out: &mut Findings) {
    event.report(Mistake::InputSchema, Rule::InputSchemaNotObject, out);
}

fn output_schema_not_object(event: &WalkEvent, out: &mut Findings) {
    event.report(Mistake::OutputSchema, Rule::OutputSchemaNotObject, out);
}

fn elicitation_schema_not_flat(event: &WalkEvent, out: &mut Findings) {
    event.report(Mistake::FormNotFlat, Rule::ElicitationSchemaNotFlat, out);
}

fn member_misspelled(event: &WalkEvent, out: &mut Findings) {
    event.report(Mistake::Misspelled, Rule::MemberMisspelled, out);
}

fn too_many_completions(event: &WalkEvent, out: &mut Findings) {
    event.report(Mistake::TooMany, Rule::TooManyCompletions, out);
}

fn input_key_repeated(event: &WalkEvent, out: &mut Findings) {
    event.report(Mistake::InputKeyRepeated, Rule::InputKeyRepeated, out);
}

fn base64_invalid(event: &WalkEvent, out: &mut Findings) {
    event.report(Mistake::Base64, Rule::Base64Invalid, out);
}

fn uri_invalid(event: &WalkEvent, out: &mut Findings) {
    event.report(Mistake::Uri, Rule::UriInvalid, out);
}

fn uri_template_invalid(event: &WalkEvent, out: &mut Findings) {
    event.report(Mistake::UriTemplate, Rule::UriTemplateInvalid, out);
}

fn icon_source_unsafe(event: &WalkEvent, out: &mut Findings) {
    event.report(Mistake::IconSource, Rule::IconSourceUnsafe, out);
}

fn mime_type_invalid(event: &WalkEvent, out: &mut Findings) {
    // The specification requires a valid one only in a prompt's content.
    let is_prompt = |message: &Message| message.method() == "prompts/get" && message.result_type() == Some("complete");
    let is_required = event.found.is_some() && is_prompt(event.message);
    event.report_at_most(
        Mistake::MimeType,
        Rule::MimeTypeInvalid,
        if is_required { Level::Must } else { Level::Advice },
        out,
    );
}

fn timestamp_invalid(event: &WalkEvent, out: &mut Findings) {
    event.report(Mistake::Timestamp, Rule::TimestampInvalid, out);
}

fn trace_context_invalid(event: &WalkEvent, out: &mut Findings) {
    event.report(Mistake::TraceContext, Rule::TraceContextInvalid, out);
}

fn meta_key_invalid(event: &WalkEvent, out: &mut Findings) {
    // ChatGPT prescribes these keys, so a server that uses them cannot rename them.
    let is_prescribed = matches!(event.found, Some((_, fault))
        if fault.mistake == Mistake::MetaKey && apps::OPENAI_STATUSES.iter().any(|key| fault.at.spells(key)));
    if is_prescribed {
        return out.abstained(Rule::MetaKeyInvalid);
    }
    event.report(Mistake::MetaKey, Rule::MetaKeyInvalid, out);
}

fn meta_prefix_not_reversed(event: &WalkEvent, out: &mut Findings) {
    event.report(Mistake::MetaPrefixOrder, Rule::MetaPrefixNotReversed, out);
}

fn extension_id_invalid(event: &WalkEvent, out: &mut Findings) {
    event.report(Mistake::ExtensionId, Rule::ExtensionIdInvalid, out);
}
