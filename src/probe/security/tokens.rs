//! Requests whose credentials are missing, junk or in the wrong place.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value as Json, json};

use super::is_local;
use crate::probe::{OrSkip, Outcome, Plan, Probe, ProbeRequest, Reply, Server, Stop, Tool};
use crate::protocol::markers::subject;
use crate::protocol::names::header::{AUTHORIZATION, SESSION_ID};

const JUNK: &str = "mcplint-junk-0f3a9c71d2b8";
const UNGUARDED: &str = "the server asks for no token";

/// From the one that most servers guard to the one that every protected server does.
#[derive(Clone, Copy)]
pub enum Operation {
    Opening,
    Listing,
    Call,
}

impl Operation {
    fn anonymous(self, probe: &Probe) -> Option<ProbeRequest> {
        let server = probe.server();
        let request = match self {
            Operation::Opening => probe.opening(),
            Operation::Listing => server.declares("/tools").then(|| probe.request("tools/list", json!({})))?,
            Operation::Call => {
                let mut tools = server.callable().filter(|tool| tool.is_read_only());
                let (tool, arguments) = tools.find_map(|tool| Some((tool, tool.arguments()?)))?;
                probe.tool_call(tool, arguments)
            }
        };
        Some(request.without_credentials())
    }
}

/// The first operation that is refused without credentials, and the refusal.
pub fn guarded(probe: &mut Probe) -> Outcome<(Operation, Reply)> {
    refusal(probe, false)?.or_skip(UNGUARDED)
}

/// With `is_expected`, the capture says so at the last operation.
fn refusal(probe: &mut Probe, is_expected: bool) -> Outcome<Option<(Operation, Reply)>> {
    let operations = [Operation::Opening, Operation::Listing, Operation::Call];
    let requests = Vec::from_iter(operations.into_iter().filter_map(|one| Some((one, one.anonymous(probe)?))));
    let count = requests.len();
    for (number, (operation, request)) in (1..).zip(requests) {
        let request = if is_expected && number == count { request.provoking(subject::NO_TOKEN, None) } else { request };
        let reply = probe.send(request)?;
        if reply.result().is_none() {
            return Ok((reply.status == Some(401)).then_some((operation, reply)));
        }
    }
    Ok(None)
}

pub fn plan(server: &Server, plan: &mut Plan) {
    let (consent, has_token) = (&server.options.consent, bearer_token(server).is_some());
    // Where the opening and the listing are public, each search for a refusal ends in a tool call.
    let one_call = usize::from(server.callable().any(Tool::is_read_only));
    plan.case("missing-token", move |probe| refusal(probe, has_token).map(drop)).calls(one_call);

    let kinds = ["junk", "unsigned", "malformed", "key"].map(Json::from);
    plan.case_with("junk-token", kinds.into(), |probe, kind| {
        let server = probe.server();
        let kind = kind.as_str().unwrap_or_default();
        let credentials = match kind {
            "junk" => vec![(AUTHORIZATION, format!("Bearer {JUNK}"))],
            "unsigned" => vec![(AUTHORIZATION, format!("Bearer {}", unsigned_jwt(&server)))],
            "malformed" => vec![(AUTHORIZATION, format!("Bearer {JUNK} {JUNK}"))],
            _ => {
                let names = server.options.headers.iter().map(|added| added.name.as_str());
                names
                    .filter(|name| !name.eq_ignore_ascii_case(AUTHORIZATION))
                    .map(|name| (name, JUNK.to_owned()))
                    .collect()
            }
        };
        if credentials.is_empty() { Ok(()) } else { present(probe, &credentials, kind) }
    })
    .calls(3 * one_call);

    plan.case("bad-token", |probe| {
        let token = probe.server().options.consent.bad_token.clone().unwrap_or_default();
        present(probe, &[(AUTHORIZATION, format!("Bearer {}", token.trim()))], "given")
    })
    .calls(2 * one_call)
    .unless(consent.bad_token.is_none(), "needs --bad-token");

    plan.case("token-in-url", |probe| {
        let token = bearer_token(&probe.server()).unwrap_or_default();
        let request = guarded(probe)?.0.anonymous(probe).or_skip(UNGUARDED)?;
        probe.send(request.query("access_token", &token)).map(drop)
    })
    .calls(2 * one_call)
    .unless(!has_token, "no bearer token was given")
    .unless(
        !is_local(server) && !consent.token_in_url,
        "a remote server's logs would keep the token; add --token-in-url to allow that",
    );

    if server.has_session {
        plan.case("session-as-credential", session_as_credential)
            .calls(3 * one_call)
            .unless(!server.has_credentials(), "no credentials were given");
    }
}

fn present(probe: &mut Probe, credentials: &[(&str, String)], kind: &str) -> Outcome {
    let request = guarded(probe)?.0.anonymous(probe).or_skip(UNGUARDED)?;
    let request = credentials.iter().fold(request, |request, (name, value)| request.header(name, value));
    probe.send(request.provoking(subject::BAD_TOKEN, Some(kind.to_owned()))).map(drop)
}

fn session_as_credential(probe: &mut Probe) -> Outcome {
    guarded(probe)?;
    // The first refusal shows that the operation is not public.
    for operation in [Operation::Listing, Operation::Call] {
        let Some(stranger) = operation.anonymous(probe) else { continue };
        if probe.send(stranger.without_header(SESSION_ID))?.status == Some(401) {
            let holder = operation.anonymous(probe).or_skip(UNGUARDED)?;
            return probe.send(holder).map(drop);
        }
    }
    Err(Stop::skipped("no operation is refused with 401 outside a session"))
}

pub fn bearer_token(server: &Server) -> Option<String> {
    if let Some(login) = &server.options.login {
        return login.access_token();
    }
    let given = server.options.headers.iter().find(|added| added.name == http::header::AUTHORIZATION)?;
    let (scheme, token) = given.value.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("Bearer").then(|| token.trim().to_owned())
}

/// Passes with a server that reads a token's claims and never checks its signature.
fn unsigned_jwt(server: &Server) -> String {
    const YEAR_2100: u64 = 4_102_444_800;
    let audience = server.url.as_ref().map(crate::protocol::oauth::address);
    let claims = json!({"iss": "https://mcplint.invalid", "sub": "mcplint", "aud": audience, "exp": YEAR_2100});
    [json!({"alg": "none", "typ": "JWT"}), claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string()) + ".").concat()
}
