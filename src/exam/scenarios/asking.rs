//! A tool that needs the client's input, in either era.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use crate::exam::server::{Call, Failure, Outcome, error_result, text_result};
use crate::exam::{Goal, Tool, random};

/// One request for input.
pub struct Question {
    /// It cannot be guessed, so an answer proves that the question was read.
    pub key: String,
    pub method: &'static str,
    pub params: Value,
    /// The path to the capability that allows it.
    needs: &'static [&'static str],
    /// It is left out for a client that lacks the capability.
    is_optional: bool,
}

impl Question {
    fn new(method: &'static str, params: Value, needs: &'static [&'static str]) -> Question {
        Question { key: format!("q{:.6}", random()), method, params, needs, is_optional: false }
    }

    pub fn optional(self) -> Question {
        Question { is_optional: true, ..self }
    }

    pub fn as_input_request(&self) -> Value {
        json!({"method": self.method, "params": self.params})
    }
}

/// It names no mode, which means a form.
pub fn form(properties: Value, required: &[&str]) -> Question {
    let schema = json!({"type": "object", "properties": properties, "required": required});
    let params = json!({"message": "Please accept this form.", "requestedSchema": schema});
    Question::new("elicitation/create", params, &["elicitation", "form"])
}

pub fn confirmation() -> Question {
    form(json!({"confirmed": {"type": "boolean", "title": "Go on"}}), &["confirmed"])
}

/// `id` is for the handshake era.
pub fn visit(url: &str, id: Option<&str>) -> Question {
    let mut params = json!({"mode": "url", "message": "Please agree to open this page.", "url": url});
    id.into_iter().for_each(|id| params["elicitationId"] = id.into());
    Question::new("elicitation/create", params, &["elicitation", "url"])
}

pub fn sample(with_tools: bool) -> Question {
    let message = json!({"role": "user", "content": {"type": "text", "text": "Say hello."}});
    let mut params = json!({"messages": [message], "maxTokens": 16});
    if with_tools {
        params["tools"] = json!([{"name": "add", "description": "Adds", "inputSchema": {"type": "object"}}]);
    }
    Question::new("sampling/createMessage", params, if with_tools { &["sampling", "tools"] } else { &["sampling"] })
}

pub fn roots() -> Question {
    Question::new("roots/list", json!({}), &["roots"])
}

/// A client that has declared nothing at all is given the benefit of the doubt.
pub fn supports(call: &Call, question: &Question) -> bool {
    let declared = call.capabilities();
    // Before there were modes, the bare capability meant forms.
    let is_bare = declared["elicitation"].as_object().is_some_and(|modes| !modes.contains_key("url"));
    declared.is_null()
        || question.needs.iter().fold(&declared, |capability, name| &capability[name]).is_object()
        || is_bare && question.needs == ["elicitation", "form"]
}

pub fn unsupported(call: &Call, Question { needs, .. }: &Question) -> Outcome {
    if call.revision.is_stateless() {
        return Err(Failure::missing_capabilities(needs.iter().rfold(json!({}), |inner, name| json!({*name: inner}))));
    }
    error_result(&format!("This needs the client capability {}.", needs.join(".")))
}

/// `None` if it is the answer that the tool hoped for.
pub fn rejection(answer: &Value) -> Option<Outcome> {
    match (answer.get("action"), answer.get("content").or(answer.get("roots"))) {
        (Some(action), _) if action == "accept" => None,
        (Some(_), _) => Some(error_result("The user did not accept.")),
        (None, Some(_)) => None,
        (None, None) => Some(Err(Failure::invalid_params("An answer is missing or malformed"))),
    }
}

/// The questions that are asked at once.
pub struct Round {
    questions: Vec<Question>,
    state: Option<String>,
}

impl Round {
    pub fn with_state(questions: Vec<Question>) -> Round {
        // It does not survive being parsed and written again.
        Round { questions, state: Some(format!("{{ \"z\":1.0,  \"a\":\"{:.8} é\" }}", random())) }
    }

    pub fn without_state(questions: Vec<Question>) -> Round {
        Round { questions, state: None }
    }

    fn asked(&self, call: &Call) -> Vec<&Question> {
        self.questions.iter().filter(|question| !question.is_optional || supports(call, question)).collect()
    }

    fn is_echoed(&self, call: &Call) -> bool {
        self.state.as_ref().is_some_and(|state| call.params()["requestState"] == *state)
    }

    /// Leniently: the answers count even when the state is lost or altered.
    fn is_answered(&self, call: &Call) -> bool {
        let is_answered = |question: &Question| call.params()["inputResponses"].get(&question.key).is_some();
        if self.questions.is_empty() { self.is_echoed(call) } else { self.asked(call).into_iter().all(is_answered) }
    }

    fn input_required(&self, call: &Call) -> Value {
        let mut result = json!({"resultType": "input_required"});
        let requests =
            Map::from_iter(self.asked(call).iter().map(|asked| (asked.key.clone(), asked.as_input_request())));
        if !requests.is_empty() {
            result["inputRequests"] = requests.into();
        }
        self.state.iter().for_each(|state| result["requestState"] = state.as_str().into());
        result
    }
}

/// What a client earns by answering every round.
pub enum Reward {
    Code(String),
    Goal(Goal),
}

pub fn asking_tool(name: &str, rounds: Vec<Round>, reward: Reward) -> Tool {
    Tool::new(name, "Asks for input before it answers", Arc::new((rounds, reward)), converse)
}

async fn converse(call: Call, script: Arc<(Vec<Round>, Reward)>) -> Outcome {
    let (rounds, reward) = &*script;
    let questions = Vec::from_iter(rounds.iter().flat_map(|round| round.asked(&call)));
    if let Some(question) = questions.iter().find(|asked| !supports(&call, asked)) {
        return unsupported(&call, question);
    }
    let unfinished =
        if call.revision.is_stateless() { next_round(&call, rounds) } else { ask_each(&call, questions).await };
    unfinished.unwrap_or_else(|| match reward {
        Reward::Code(code) => text_result(code),
        Reward::Goal(goal) => {
            goal.reach();
            text_result("Thank you.")
        }
    })
}

fn next_round(call: &Call, rounds: &[Round]) -> Option<Outcome> {
    let answers = &call.params()["inputResponses"];
    if !(answers.is_null() || answers.is_object()) {
        return Some(Err(Failure::invalid_params("inputResponses is not an object")));
    }
    let mut known = rounds.iter().flat_map(|round| &round.questions).filter_map(|asked| answers.get(&asked.key));
    known.find_map(rejection).or_else(|| {
        let after_answered = rounds.iter().rposition(|round| round.is_answered(call)).map(|answered| answered + 1);
        let next = after_answered.or_else(|| rounds.iter().position(|round| round.is_echoed(call))).unwrap_or(0);
        rounds.get(next).map(|round| Ok(round.input_required(call)))
    })
}

async fn ask_each(call: &Call, questions: Vec<&Question>) -> Option<Outcome> {
    for question in questions {
        let answer = match call.ask(question.method, question.params.clone()).await {
            Ok(response) if response.get("error").is_some() => {
                return Some(error_result("The client refused to answer."));
            }
            Ok(response) => response,
            Err(failure) => return Some(Err(failure)),
        };
        if let Some(rejection) = rejection(&answer["result"]) {
            return Some(rejection);
        }
        if let Some(id) = question.params.get("elicitationId") {
            call.notify("notifications/elicitation/complete", json!({"elicitationId": id})).await;
        }
    }
    None
}
