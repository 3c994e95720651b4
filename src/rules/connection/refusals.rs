//! Explains a refused request from its status, codes and headers. The words of a peer are quoted, but decide nothing.

use url::Url;

use super::redirects::redirect;
use crate::protocol::names::{code, header, meta};
use crate::protocol::{Revision, Side};
use crate::rulebook::Rule;
use crate::state::{Context, Diagnosis, Exchange, ListKind, Locate, Message, Purpose, Refusal, RefusalKind};
use crate::syntax::json::Value;
use crate::syntax::text::{printable, quote, tidy};

const QUOTED_CHARS: usize = 120;
const SEE_LOG: &str =
    "Look in the server's log for the error. A back end or a credential that it needs may be missing.";
/// These may be about the tool, prompt or resource that was asked for, and not about the server.
const TARGET_ERRORS: [i64; 5] = [
    code::INVALID_PARAMS,
    code::METHOD_NOT_FOUND,
    code::RESOURCE_NOT_FOUND,
    code::URL_ELICITATION_REQUIRED,
    code::MISSING_CLIENT_CAPABILITY,
];

/// Keeps more than [`quote`] does, since the words are the clue.
pub fn quote_words(text: &str) -> String {
    format!("`{}`", tidy(text.trim(), QUOTED_CHARS))
}

/// Returns words such as "`tools/call` of `search`".
pub fn request_name(request: &Message) -> String {
    match request.target() {
        Some(target) => format!("{} of {}", quote(request.method()), quote(target)),
        None => quote(request.method()),
    }
}

fn exchange_name(exchange: &Exchange) -> String {
    match exchange.posted.first().filter(|message| !message.method().is_empty()) {
        Some(message) => request_name(message),
        None => format!("the {}", printable(exchange.http_method())),
    }
}

/// Explains the error that answers `request`.
pub fn of_error(request: &Message, response: &Message, cx: &Context) -> Refusal {
    let own_exchange = cx.exchange.filter(|exchange| exchange.purpose == Purpose::Post && !exchange.succeeded());
    if let Some(refusal) = revision_refused(request, response).or_else(|| of_status(own_exchange?, cx)) {
        return refusal;
    }
    let (code, place) = (response.error_code(), response.at_path(&["error"]));
    let words = response.error().and_then(|error| error.get_str("message")).unwrap_or_default();
    let code_name = code.map_or("an error".to_owned(), |code| format!("error {code}"));
    let cause = format!("{} got {code_name}: {}", request_name(request), quote_words(words));
    let is_opening = is_opening(request);
    let is_listed = |name| request.method() == "tools/call" && cx.session.catalog.tool(name).is_some();
    // The server has said that it has this tool, and the arguments fit its schema.
    let is_as_listed = request.faults.is_empty()
        && request.target().is_some_and(is_listed)
        && matches!(code, Some(code::INVALID_PARAMS | code::METHOD_NOT_FOUND));
    let is_unknown_revision = is_opening
        && request.param("protocolVersion").and_then(Value::as_str).is_some_and(|name| Revision::parse(name).is_none());
    let is_about_target =
        request.target().is_some() && !is_as_listed && code.is_some_and(|code| TARGET_ERRORS.contains(&code));
    if let Some(refusal) = deserved(request, place, &cause, cx) {
        return refusal;
    }
    let (topic, cure) = match code {
        _ if request.method() == "server/discover" && !response.reveals_stateless_server() => (
            "revision",
            "The server seems to predate 2026-07-28, and the client did not fall back to `initialize`. Let the \
             client negotiate the revision, or upgrade the server's SDK.",
        ),
        Some(code::METHOD_NOT_FOUND) if is_opening => (
            "revision",
            "The server speaks only 2026-07-28, or is not an MCP server. Upgrade the client, or let the server accept \
             `initialize` too.",
        ),
        Some(code::METHOD_NOT_FOUND) => {
            ("error", "Register a handler for the method, or stop declaring its capability.")
        }
        _ if is_unknown_revision => ("revision", "Set the client to a revision that the server speaks."),
        _ if is_opening => (
            "error",
            "The request breaks no rule, so look in the server's log for what it failed on. A strict parser often \
             refuses a capability or a member that it does not know.",
        ),
        _ => ("error", SEE_LOG),
    };
    let kind = match topic {
        _ if is_about_target => RefusalKind::Deserved,
        "revision" => RefusalKind::Revision,
        _ => RefusalKind::Failed,
    };
    kind.explained(Diagnosis::new(topic, place, cause, cure).related(request.at_path(&["method"]), "the request"))
}

/// Explains the `error` with which the task of a call has ended, unless the call may have deserved it.
pub fn of_task(call: &str, error: Value, message: &Message) -> Option<Refusal> {
    let code = error.get("code")?.as_i64().filter(|code| !TARGET_ERRORS.contains(code))?;
    let words = quote_words(error.get_str("message").unwrap_or_default());
    let cause = format!("the task of {call} failed with error {code}: {words}");
    Some(RefusalKind::Failed.explained(Diagnosis::new("error", message.at(error), cause, SEE_LOG)))
}

/// Blames the client for a 400 to a request without a session, where nothing has tried to open the server.
pub fn before_opening(refusal: Refusal, cx: &Context) -> Refusal {
    let lacks_session = |post: &Exchange| {
        let code = post.answer.as_ref().and_then(|answer| answer.error_code());
        // These codes come from a handler, so the request got past the server's sessions.
        let was_handled = matches!(code, Some(code::INTERNAL_ERROR..=code::METHOD_NOT_FOUND));
        let is_bare = post.request_head().lacks(header::SESSION_ID) && !post.revisions.is_stateless();
        post.status() == Some(400) && is_bare && !was_handled
    };
    if !matches!(refusal.kind, RefusalKind::Failed | RefusalKind::Rejected) || !cx.exchange.is_some_and(lacks_session) {
        return refusal;
    }
    let cure = "The request has no `Mcp-Session-Id`, and no `initialize` was seen before it. Most servers need that \
                first, and then the session id from its response in every request.";
    let diagnosis = Diagnosis { topic: "no session", cure: cure.into(), ..refusal.diagnosis };
    RefusalKind::Deserved.explained(diagnosis.against(Side::Client))
}

fn revision_refused(request: &Message, response: &Message) -> Option<Refusal> {
    let offered = response.offered_versions();
    if offered.is_none() && response.error_code() != Some(code::UNSUPPORTED_VERSION) {
        return None;
    }
    let asked = request.meta(meta::PROTOCOL_VERSION).or(request.param("protocolVersion")).and_then(Value::as_str);
    let names = offered.into_iter().flat_map(Value::items).filter_map(Value::as_str).take(Revision::ALL.len());
    let names = Vec::from_iter(names.map(quote)).join(", ");
    let speaks = if names.is_empty() { String::new() } else { format!(", and speaks only {names}") };
    let refused =
        asked.map_or("a request that names no revision".to_owned(), |name| format!("revision {}", quote(name)));
    let cause = format!("the server refused {refused}{speaks}");
    let cure = "Upgrade the MCP SDK of the older side, or set the client to a revision that the server speaks.";
    let is_known = asked.is_none_or(|name| Revision::parse(name).is_some());
    let kind = if is_known { RefusalKind::Revision } else { RefusalKind::Deserved };
    Some(kind.explained(Diagnosis::new("revision", response.at_path(&["error"]), cause, cure)))
}

/// The client has broken a MUST in the request, which explains any refusal.
fn deserved(request: &Message, place: impl Locate, cause: &str, cx: &Context) -> Option<Refusal> {
    let revisions = request.location.revisions;
    let own_exchange = cx.exchange.filter(|exchange| request.location.exchange == Some(exchange.number));
    let rule = request.faults.first_must(revisions).or_else(|| own_exchange?.faults.first_must(revisions))?;
    let diagnosis = Diagnosis::new("bad request", place, format!("{cause}; it breaks `{}`", rule.name), rule.help());
    Some(RefusalKind::Deserved.explained(diagnosis.against(Side::Client)))
}

/// Explains a response that holds no answer to the request.
pub fn of_response(exchange: &Exchange, cx: &Context) -> Option<Refusal> {
    let (head, status) = (exchange.response_head()?, exchange.status()?);
    if let Some(refusal) = of_status(exchange, cx) {
        return Some(refusal);
    }
    let cause = got(exchange, status);
    if let Some(refusal) = exchange.posted.first().and_then(|request| deserved(request, head, &cause, cx)) {
        return Some(refusal);
    }
    let (kind, topic, cure) = match status {
        _ if exchange.succeeded() && head.has_media_type("text/html") => {
            let cause = format!("{} got a web page from {}, and no MCP reply", exchange_name(exchange), path(exchange));
            let cure = format!("A site or a login page answers at this URL. {}", path_advice(exchange));
            let diagnosis = Diagnosis::new("path", head.at(header::CONTENT_TYPE), cause, cure);
            return Some(RefusalKind::WrongUrl.explained(diagnosis));
        }
        _ if exchange.purpose == Purpose::Get => (RefusalKind::WrongUrl, "transport", STREAMABLE_ONLY),
        ..300 => (
            RefusalKind::Failed,
            "no reply",
            "The reply holds no JSON-RPC response. Check that the URL is the MCP endpoint, and that it serves \
             Streamable HTTP.",
        ),
        406 | 415 => (
            RefusalKind::Rejected,
            "media type",
            "Let the endpoint take `application/json`, and answer with that or with `text/event-stream`. Check \
             that no gateway changes `Accept` or `Content-Type`.",
        ),
        400..500 if exchange.revisions.is_stateless() && !cx.session.revealed_stateless => (
            RefusalKind::Rejected,
            "revision",
            "The server seems to predate 2026-07-28. Let the client fall back to `initialize`, or upgrade the \
             server's SDK.",
        ),
        400..500 => (
            RefusalKind::Rejected,
            "status",
            "The request breaks no rule, so look in the log of the server and of its gateway. A list of allowed \
             hosts may lack this name, or a header or a query parameter may be required.",
        ),
        _ => (RefusalKind::Failed, "status", "Look in the server's log for the exception."),
    };
    Some(kind.explained(Diagnosis::new(topic, head, cause, cure)))
}

const STREAMABLE_ONLY: &str = "The client opened with a GET, as the old HTTP+SSE transport does, but this URL serves \
    no such stream. Set the client's transport to Streamable HTTP, which most hosts call `http`.";

/// Explains a status that says by itself what stood in the request's way, whatever the body holds.
fn of_status(exchange: &Exchange, cx: &Context) -> Option<Refusal> {
    use RefusalKind::{Failed, Redirected, Rejected, SessionLost, Unauthorized, WrongUrl};
    let (head, status, request) = (exchange.response_head()?, exchange.status()?, exchange.request_head());
    let (got, has_session) = (got(exchange, status), exchange.session_id().is_some());
    let is_dispatched = exchange.answer.as_ref().is_some_and(|answer| {
        matches!(answer.error_code(), Some(code::METHOD_NOT_FOUND | code::INVALID_PARAMS | code::RESOURCE_NOT_FOUND))
    });
    let is_valid = exchange.posted.first().is_none_or(|message| cx.is_valid(message));
    let host = exchange.url.as_ref().and_then(Url::host_str).map_or("this host name".to_owned(), quote);
    let is_sse_post = exchange.purpose == Purpose::SsePost;
    let is_session_lost = (has_session || is_sse_post && status != 400)
        && !is_dispatched
        && (is_valid || status != 400)
        && (!exchange.is_initialize() || is_sse_post && status == 404);
    let of = |kind: RefusalKind, topic, sequel: &str, cure: &str| {
        kind.explained(Diagnosis::new(topic, head, got.clone() + sequel, cure))
    };
    let firewall = "A firewall or bot filter answered in the server's place. Exempt the MCP path from it.";
    Some(match status {
        _ if exchange.faults.has(Rule::PostedToWrongUrl) => return None,
        300..400 => Redirected.explained(redirect(exchange)?.diagnosis),
        401 => of(Unauthorized, "credentials", "", "Log in, or give the client the token that the server expects."),
        403 if head.get(header::WWW_AUTHENTICATE).is_some() => {
            of(Unauthorized, "credentials", "", "Give the client a token with the scopes that the server asks for.")
        }
        403 | 503 if head.get("cf-mitigated").is_some() => of(Rejected, "firewall", ", as a web page", firewall),
        403 if let Some(origin) = request.get(header::ORIGIN) => {
            let cause = format!("{got}, most likely for its Origin {}", quote(&origin));
            let cure = "Add that origin to the server's allowed origins (`allowedOrigins` or `allowed_origins`).";
            let diagnosis = Diagnosis::new("origin", head, cause, cure);
            Rejected.explained(diagnosis.related(request.at(header::ORIGIN), "sent here"))
        }
        403 if head.has_media_type("text/html") => of(Rejected, "firewall", ", as a web page", firewall),
        403 if exchange.credential().is_some() => {
            let cure = "Check that the credentials have permission for this server, and that its allowed hosts include \
                        this name.";
            of(Rejected, "permission", "", cure)
        }
        403 | 421 => {
            let other = " If it is there, the server wants credentials and should say so with 401.";
            let (hedge, other) = if status == 421 { ("", "") } else { ("perhaps ", other) };
            let cure = format!(
                "Add {host}, with its port, to the server's allowed hosts (`allowedHosts` or `allowed_hosts`). Its \
                 guard against DNS rebinding admits only localhost by default.{other}"
            );
            of(Rejected, "host", &format!(", {hedge}for the host name {host}"), &cure)
        }
        404 | 405 if is_sse_post && is_announced_without_prefix(exchange, cx) => {
            let sequel =
                format!(" at {}, which the stream announced without the prefix of its own path", path(exchange));
            let cure = "A reverse proxy adds a path prefix that the server does not know. Set the server's base path \
                        (`root_path`, or the message path of its SSE transport), or move to Streamable HTTP.";
            of(WrongUrl, "prefix", &sequel, cure)
        }
        400 | 404 | 410 if is_session_lost => {
            let hedge = if status == 400 { "most likely " } else { "" };
            let cure = "The server restarted or expired the session, or a load balancer sent the request to another \
                        instance. Use sticky sessions or run the server without sessions, and let the client open a \
                        new session after a 404.";
            of(SessionLost, "session", &format!(", so the server {hedge}no longer knows the session"), cure)
        }
        404 | 410 if !is_dispatched => of(WrongUrl, "path", &format!(" at {}", path(exchange)), &path_advice(exchange)),
        405 if exchange.purpose == Purpose::Get => of(WrongUrl, "transport", "", STREAMABLE_ONLY),
        405 => {
            let cure = "If the URL serves the old HTTP+SSE transport, set the client's transport to `sse`. Otherwise \
                        point the client at the Streamable HTTP endpoint, which is usually `/mcp`.";
            of(WrongUrl, "transport", &format!(": {} takes no POST", path(exchange)), cure)
        }
        413 | 431 => of(Rejected, "size", "", "Raise the size limit of the server or of its gateway."),
        429 => of(Rejected, "rate limit", "", "Wait as `Retry-After` says, or raise the rate limit."),
        504 | 524 => {
            let cure = "A gateway stopped waiting for the server. Raise its timeout, or answer on an event stream that \
                        sends a comment every 15 seconds.";
            of(Failed, "gateway", "", cure)
        }
        502.. => {
            let cure = "The server behind the gateway is down, still starting, or listening on another port or only on \
                        localhost. Look in the log of both.";
            of(Failed, "gateway", "", cure)
        }
        _ => return None,
    })
}

/// Returns words such as "`initialize` got HTTP 421 (`Invalid Host header`)".
fn got(exchange: &Exchange, status: u16) -> String {
    let error = exchange.answer.as_ref().and_then(|answer| answer.error()?.get_str("message"));
    let body = exchange.response_text.as_ref().map(|body| body.text.trim()).filter(|text| !text.starts_with('<'));
    let words = error.or(body).filter(|words| !words.is_empty()).map(|words| format!(" ({})", quote_words(words)));
    format!("{} got HTTP {status}{}", exchange_name(exchange), words.unwrap_or_default())
}

pub(super) fn path(exchange: &Exchange) -> String {
    exchange.url.as_ref().map_or("its URL".to_owned(), |url| quote(url.path()))
}

fn path_advice(exchange: &Exchange) -> String {
    let path = exchange.url.as_ref().map_or("/mcp", Url::path);
    let bare = path.trim_end_matches('/');
    let guess = match bare.rsplit_once('/') {
        Some((_, "mcp")) if bare != path => format!("Try {}, without the last slash", quote(bare)),
        Some((prefix, "mcp")) if !prefix.is_empty() => {
            format!("Check whether a reverse proxy has to strip the prefix {}", quote(prefix))
        }
        Some((_, "mcp")) => "Try `/mcp/` or `/`; a server of the old HTTP+SSE transport is at `/sse`".to_owned(),
        Some((prefix, "sse")) => format!("Try {}, with Streamable HTTP", quote(&format!("{prefix}/mcp"))),
        _ => "Most servers are at `/mcp`".to_owned(),
    };
    format!("Give the client the path at which the server is mounted. {guess}.")
}

fn is_announced_without_prefix(exchange: &Exchange, cx: &Context) -> bool {
    let folder = cx.endpoint.url.as_ref().and_then(|stream| stream.path().trim_end_matches('/').rsplit_once('/'));
    folder.zip(exchange.url.as_ref()).is_some_and(|((folder, _), posted)| !posted.path().starts_with(folder))
}

/// A server of HTTP+SSE took the POST of a Streamable HTTP client for the start of a stream.
pub fn announced_to_post(place: impl Locate) -> Refusal {
    let cause = "the server answered a POST with an `endpoint` event, as the old HTTP+SSE transport does";
    let cure = "Set the client's transport to `sse`, or point it at the server's Streamable HTTP endpoint.";
    RefusalKind::WrongUrl.explained(Diagnosis::new("transport", place, cause, cure))
}

pub fn list_without_entries(response: &Message, kind: ListKind) -> Refusal {
    let array = kind.members().0;
    let cause = format!("the result of `{}` has no array `{array}`", kind.method());
    let cure = format!("Return an object whose member `{array}` is an array, even when it is empty.");
    RefusalKind::Failed.explained(Diagnosis::new("result", response.at_path(&["result"]), cause, cure))
}

pub(super) fn is_opening(request: &Message) -> bool {
    matches!(request.method(), "initialize" | "server/discover")
}
