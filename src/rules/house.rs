//! House rules, which users write to require more than the specification does.

mod view;

use std::rc::Rc;
use std::sync::Arc;

use serde_json_path::JsonPath;

pub use view::Part;

use super::{Check, Findings};
use crate::protocol::Revisions;
use crate::protocol::json_schema::{self, Verdict};
use crate::rulebook::RuleInfo;
use crate::state::{Context, Locate, Message, MessageKind};
use crate::syntax::json::Document;
use crate::syntax::pattern::Pattern;
use crate::syntax::text::quote;
use view::View;

/// One rule stops looking at a message after this many faults.
const MAX_FAULTS: usize = 1000;

#[derive(Debug)]
pub struct HouseRule {
    pub info: &'static RuleInfo,
    pub kinds: Vec<MessageKind>,
    pub methods: Vec<Pattern>,
    pub tools: Vec<Pattern>,
    /// Selects something if the rule applies.
    pub when: Option<JsonPath>,
    pub path: JsonPath,
    /// The JSON text of the schema that each selected value must fit.
    pub schema: String,
    /// The parts that its paths name. The rule abstains where one is unknown.
    pub parts: Vec<Part>,
    /// Its paths and schema in lower case, to tell which headers it may ask about.
    pub wording: String,
}

impl HouseRule {
    /// Makes JSON Schema 2020-12 the default, whatever revision the traffic is in.
    pub const DIALECT_OF: Revisions = Revisions::STATELESS;

    fn is_about(&self, message: &Message) -> bool {
        self.kinds.contains(&message.kind)
            && self.info.sides.contains(&message.location.from)
            && Pattern::admit(&self.methods, Some(message.method()))
            && Pattern::admit(&self.tools, message.target().filter(|_| message.method() == "tools/call"))
    }
}

/// Each rule with its parsed schema, which threads cannot share.
pub struct HouseRules(Vec<(Arc<HouseRule>, Document)>);

impl HouseRules {
    pub fn new(rules: &[Arc<HouseRule>]) -> HouseRules {
        let with_schema = |rule: &Arc<HouseRule>| Some((Arc::clone(rule), Document::parse(rule.schema.clone()).ok()?));
        HouseRules(rules.iter().filter_map(with_schema).collect())
    }
}

impl Check for HouseRules {
    fn message(&mut self, message: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let mut view = View::new(message, cx);
        for (rule, schema) in self.0.iter().filter(|(rule, _)| rule.is_about(message)) {
            // A task's handle or a request for input is not yet the result.
            let is_interim = message.kind == MessageKind::Result && cx.session.outcome(message).is_none();
            let applies = |view: &View| rule.when.as_ref().is_none_or(|when| !when.query(&view.json).is_empty());
            if is_interim || !view.gather(rule) || !applies(&view) {
                continue;
            }
            let selected = rule.path.query_located(&view.json);
            let faults = selected.iter().filter_map(|node| {
                let instance = Document::parse(node.node().to_string()).ok()?;
                let verdict = json_schema::validate_strictly(schema.root(), instance.root(), HouseRule::DIALECT_OF);
                if matches!(verdict, Verdict::Valid) {
                    out.exercised(rule.info, message);
                }
                verdict.fault().map(|fault| (node.location().to_json_pointer() + &fault.pointer, fault.problem))
            });
            for (pointer, problem) in Vec::from_iter(faults.take(MAX_FAULTS)) {
                let (place, name) = view.locate(&pointer);
                let place = place.against(message.location.from).under(message.location.revisions);
                out.report(rule.info, place, format!("{}: {} {problem}", rule.info.summary, quote(name)));
            }
        }
    }
}
