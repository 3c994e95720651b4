//! The words for an example's `oauth` lines.

use super::DETAIL_INDENT;

/// From `STEP CHANGES`: one line for the step, and one for each change.
pub fn in_words(line: &str) -> Option<Vec<String>> {
    let words = shlex::split(line)?;
    Some(match Vec::from_iter(words.iter().map(String::as_str))[..] {
        ["issuer", url] => vec![format!("The authorization server is {url}")],
        ["skip", step] => vec![format!("The login leaves out its steps up to and including: {}.", describe(step)?)],
        [step, ref changes @ ..] => {
            let changes = changes.iter().map(|text| format!("{DETAIL_INDENT}{}", change(step, text)));
            [format!("login:  {}", describe(step)?)].into_iter().chain(changes).collect()
        }
        [] => return None,
    })
}

fn describe(step: &str) -> Option<&'static str> {
    Some(match step {
        "challenge" => "the client calls the server without a token",
        "resource" => "the client fetches the resource metadata",
        "server" => "the client fetches the authorization server's metadata",
        "document" => "the client's metadata document is fetched",
        "register" => "the client registers",
        "authorize" => "the browser makes the authorization request",
        "token" => "the client redeems the code for a token",
        "call" => "the client calls the server after the login",
        "refresh" => "the client refreshes its token",
        "credentials" => "the client asks for a token with its client credentials",
        "assertion" => "the client asks for a token with a JWT assertion",
        "exchange" => "the client exchanges an ID token for an identity grant",
        _ => return None,
    })
}

fn change(step: &str, text: &str) -> String {
    let (subject, text) = text.strip_prefix('<').map_or(("the request", text), |text| ("the response", text));
    if let Some(url) = text.strip_prefix('@') {
        return format!("{subject} goes to {}", value(url));
    }
    if let Some(body) = text.strip_prefix('!') {
        return format!("{subject} has the body {body}");
    }
    let is_header = text.trim_start_matches(['-', '+']).starts_with(char::is_uppercase);
    let is_challenge = subject == "the response" && !is_header && matches!(step, "challenge" | "call");
    let holder = if is_challenge { "the challenge" } else { subject };
    if let Some(name) = text.strip_prefix('-') {
        return format!("{holder} has no `{name}`");
    }
    let Some((name, written)) = text.split_once('=') else { return format!("{subject} is HTTP {text}") };
    let (verb, name) = name.strip_prefix('+').map_or(("has", name), |name| ("also has", name));
    format!("{holder} {verb} `{name}{}{}`", if is_header { ": " } else { "=" }, value(written))
}

fn value(written: &str) -> String {
    let Some((before, name)) = written.split_once('$') else { return written.to_owned() };
    let claim = |change: &str| change.strip_prefix('-').map_or_else(|| change.to_owned(), |name| format!("no {name}"));
    match name.split_once(';').unwrap_or((name, "")) {
        ("basic", _) => format!("{before}<the client's id and secret>"),
        ("jwt", "") => format!("{before}<a valid JWT>"),
        ("jwt", changes) => {
            format!("{before}<a JWT with {}>", Vec::from_iter(changes.split(';').map(claim)).join(", "))
        }
        _ => format!("{before}<the latest {name}>"),
    }
}
