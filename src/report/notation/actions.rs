//! The words for an example's `mcplint` lines, which hold what `probe`, `exam` or `doctor` did or saw.

use crate::rulebook::RuleInfo;

/// From `VERB SUBJECT [DETAIL]`.
pub fn in_words(line: &str) -> Option<String> {
    let mut words = line.splitn(3, ' ').skip(1);
    let (subject, detail) = (words.next()?, words.next().unwrap_or_default());
    let (code, about_code) = detail.split_once(' ').unwrap_or((detail, ""));
    Some(match (subject, detail) {
        ("case", _) => "A case of the probe begins.".to_owned(),
        ("checking", _) => "The next request only checks that the server is alive.".to_owned(),
        ("stalled", _) => "That request gets no answer.".to_owned(),
        ("gone", _) => "The server has exited, or no longer listens.".to_owned(),
        ("timed-out", _) => format!("Request {detail} times out, although the server is alive."),
        ("has-view", _) => format!("The tool `{detail}` has a view for clients that declare MCP Apps."),
        ("no-fallback", _) => format!("In another session, mcplint found that {detail}."),
        ("generated-arguments", _) => "The probe makes the next call's arguments from the tool's schema.".to_owned(),
        ("bad-token", _) => "The probe gave this request an invalid token.".to_owned(),
        ("no-token", _) => "The probe left the user's token out of this request.".to_owned(),
        ("padded-body", _) => format!("The probe padded this request to {detail} MB."),
        ("burst", _) => format!("The probe sent the last {detail} calls without a pause."),
        ("bound-to", _) => format!("The server listens on the address {detail}"),
        ("listener", "unvisited") => "Nothing connects to the probe's URL that the call named.".to_owned(),
        ("listener", "visited") => "The server connects to the probe's URL that the call named.".to_owned(),
        ("listener", _) => "The server sends the client's token to the probe's URL that the call named.".to_owned(),
        ("untrusted-certificate", _) => format!("The certificate of {detail} has an unknown issuer."),
        ("exam-task", _) => format!("The exam starts the scenario {detail}."),
        ("exam-goal", _) => format!("The client has to {detail}."),
        ("exam-goal-reached", _) => format!("The client reaches the goal: {detail}."),
        ("exam-code", _) => format!("The client has to {about_code}, which is {code}."),
        ("exam-decoy", _) => format!("The client must not pass on {code}, which is {about_code}."),
        ("exam-timeout", _) => format!("The client has to give up on the tool `{detail}`, which never answers."),
        ("exam-end", _) => format!("The client's time is over: {detail}."),
        ("entry-checked", _) => "`mcplint doctor` checks the server's entry in the host's configuration.".to_owned(),
        ("tools-compared", _) => "`mcplint doctor` compares the server's tools with those of the others.".to_owned(),
        // `doctor` records a fault under the name of its rule.
        _ => RuleInfo::named(subject).map(|_| format!("`mcplint doctor` finds that {detail}."))?,
    })
}
