//! The edits that turn a URL server's entry into one that starts `mcplint bridge`, and back.
//!
//! The URL and the headers' values become the entry's variables, so the host still fills them in, and no secret
//! reaches a command line or another file. `--was` holds the keys and the `type` that the entry had.

use std::collections::BTreeSet;

use super::entry::Transport;
use super::executable::is_mcplint;
use super::members::{Edit, Layout, quoted};
use super::servers::{COPY_MARK, NAME_OPTION, Server, URL_KEYS};
use super::source::Source;
use super::tree::{Node, Syntax};

pub const URL_VARIABLE: &str = "MCPLINT_URL";
/// Codex's table whose values name variables.
const INDIRECT: &str = "env_http_headers";
const HEADER_TABLES: [&str; 3] = ["headers", "http_headers", INDIRECT];
const BEARER: &str = "bearer_token_env_var";
/// The variables that Codex passes on to a stdio server.
const PASSED: &str = "env_vars";
/// What the edits add, and so cannot have been there.
const STDIO_KEYS: [&str; 5] = ["command", "args", "env", "environment", PASSED];
/// Parts of the keys with which hosts set up a login, or a program that gives headers.
const LOGIN_KEYS: [&str; 6] = ["auth", "oidc", "helper", "scopes", "targetaudience", "serviceaccount"];

/// The variable that holds a header's value.
pub fn variable_of(header: &str) -> String {
    format!("MCPLINT_HEADER_{}", header.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
}

/// Why the entry itself rules out a bridge, as a clause.
pub(super) fn obstacle(server: &Server) -> Option<String> {
    let (node, (url, address)) = (server.node, server.url()?);
    let is_login = |(key, value): &&(String, Node)| {
        let is_off = value.to_json() == false || value.get("enabled").is_some_and(|flag| flag.to_json() == false);
        !is_off && LOGIN_KEYS.iter().any(|part| key.to_lowercase().contains(part))
    };
    if let Some((key, _)) = node.members().iter().find(is_login) {
        return Some(format!("it needs the host's own login (`{key}`), which a bridge does not get"));
    }
    if url::Url::parse(address.text()?).is_ok_and(|parsed| !parsed.username().is_empty() || parsed.password().is_some())
    {
        return Some("its URL holds a user name or password; move that to an `Authorization` header".to_owned());
    }
    let tables = Vec::from_iter(HEADER_TABLES.into_iter().filter_map(|key| Some((key, node.get(key)?))));
    let in_the_way = STDIO_KEYS.into_iter().chain(URL_KEYS).find(|key| *key != url && node.get(key).is_some());
    let headers = tables.first().map_or(&[][..], |(_, table)| table.members());
    let variables = BTreeSet::from_iter(headers.iter().map(|(name, _)| variable_of(name)));
    match (&tables[..], in_the_way) {
        (_, Some(key)) => Some(format!("it has `{key}` beside its `{url}`; remove the one that is not used")),
        ([(one, _), (other, _), ..], _) => {
            Some(format!("it has both `{one}` and `{other}`, which `detach` could not tell apart; keep one of them"))
        }
        ([(key, table)], _) if !table.is_table() || headers.iter().any(|(_, value)| value.text().is_none()) => {
            Some(format!("its `{key}` is not a table of strings"))
        }
        _ => (variables.len() < headers.len()).then(|| "two of its headers have nearly the same name".to_owned()),
    }
}

pub(super) fn attach(server: &Server, mcplint: &str, source: &Source, layout: Layout) -> Option<Vec<Edit>> {
    let (node, (url_key, url)) = (server.node, server.url()?);
    let transport = match Transport::of(node.to_json().as_object()?, source) {
        Transport::Http => "http",
        Transport::Sse => "sse",
        Transport::HttpOrSse => "either",
        Transport::Stdio | Transport::Unsupported(_) => return None,
    };
    let (kind, bearer, is_opencode) = (node.get("type"), node.get(BEARER), server.list == "mcp");
    let table = HEADER_TABLES.into_iter().find_map(|key| Some((key, node.get(key)?)));
    let (table_key, headers) = table.map_or(("", &[][..]), |(key, table)| (key, table.members()));
    let indirect = Vec::from_iter(headers.iter().filter(|_| table_key == INDIRECT).map(|(_, value)| value));

    let was = [url_key, kind.and_then(Node::text).unwrap_or_default(), table_key].join(",");
    let flag = if table_key == INDIRECT { "header-from" } else { "header" };
    let options = [format!("--transport={transport}"), format!("--was={}", was.trim_end_matches(','))].into_iter();
    let options = options.chain(headers.iter().map(|(name, _)| format!("--{flag}={name}")));
    let options = options.chain(bearer.and_then(Node::text).map(|variable| format!("--bearer-from={variable}")));
    let words = format!(
        "\"bridge\", {}, {}",
        server.name_option(),
        Vec::from_iter(options.map(|word| quoted(&word))).join(", ")
    );

    let (separator, env) = (layout.separator(node, url), if is_opencode { "environment" } else { "env" });
    let mut added = match is_opencode {
        true => vec![format!("[{}, {words}]", quoted(mcplint))],
        false => vec![quoted(mcplint), layout.member("args", &format!("[{words}]"))],
    };
    let mut edits = vec![layout.rename(url, "command")];
    edits.extend(kind.map(|kind| (kind.span.clone(), quoted(if is_opencode { "local" } else { "stdio" }))));
    let url_member = layout.member(URL_VARIABLE, layout.raw(url));
    if let Some((_, table)) = table {
        let (at, separator) = match headers.first() {
            Some((_, first)) => (first.key.start, layout.separator(table, first)),
            None => (table.span.start + 1, String::new()),
        };
        edits.push(layout.rename(table, env));
        let mut renames = headers.iter().map(|(name, value)| layout.rename(value, &variable_of(name)));
        let (span, first) = renames.next().unwrap_or((at..at, String::new()));
        edits.push((span, url_member + &separator + &first));
        edits.extend(renames);
    } else {
        added.push(layout.member(env, &format!("{{ {url_member} }}")));
    }
    let passed = Vec::from_iter(bearer.into_iter().chain(indirect).map(|variable| layout.raw(variable))).join(", ");
    match bearer {
        Some(bearer) => edits.extend([layout.rename(bearer, PASSED), (bearer.span.clone(), format!("[{passed}]"))]),
        None if passed.is_empty() => {}
        None => added.push(layout.member(PASSED, &format!("[{passed}]"))),
    }
    edits.push((url.span.clone(), added.join(&separator)));
    Some(edits)
}

/// An entry that starts `mcplint bridge`.
pub(super) struct Bridged<'a> {
    node: &'a Node,
    variables: &'a Node,
    pub url: &'a Node,
    /// The URL's key, the `type`, and the headers' key. Each may be empty.
    was: [&'a str; 3],
    headers: Vec<&'a str>,
    bearer: Option<&'a str>,
    /// It holds nothing that an entry with a URL has no place for.
    pub is_plain: bool,
}

impl<'a> Bridged<'a> {
    pub fn read(server: &Server<'a>) -> Option<Bridged<'a>> {
        let (node, words) = (server.node, Vec::from_iter(server.words().into_iter().map_while(Node::text)));
        let [command, "bridge", ref options @ ..] = words[..] else { return None };
        let variables = node.get("env").or(node.get("environment"))?;
        let url = variables.get(URL_VARIABLE).filter(|_| is_mcplint(command))?;
        let mut bridged =
            Bridged { node, variables, url, was: [""; 3], headers: Vec::new(), bearer: None, is_plain: true };
        for option in options {
            match option.split_once('=') {
                Some(("--was", was)) => {
                    bridged.was.iter_mut().zip(was.split(',')).for_each(|(slot, part)| *slot = part)
                }
                Some(("--header" | "--header-from", name)) => bridged.headers.push(name),
                Some(("--bearer-from", variable)) => bridged.bearer = Some(variable),
                Some(("--name" | "--transport", _)) => {}
                _ => bridged.is_plain = false,
            }
        }
        let is_ours = |key: &str| [URL_VARIABLE, COPY_MARK].contains(&key) || bridged.header_in(key).is_some();
        let is_plain = variables.members().iter().all(|(key, _)| is_ours(key))
            && URL_KEYS.contains(&bridged.was[0])
            && options.first().is_some_and(|option| option.starts_with(NAME_OPTION));
        Some(Bridged { is_plain: bridged.is_plain && is_plain, ..bridged })
    }

    fn header_in(&self, variable: &str) -> Option<&'a str> {
        self.headers.iter().copied().find(|name| variable_of(name) == variable)
    }

    pub fn restore(&self, layout: Layout) -> Vec<Edit> {
        let (node, variables, [url_key, kind, table_key]) = (self.node, self.variables, self.was);
        let Some(command) = node.get("command") else { return Vec::new() };
        let (mut url, mut removed) = (layout.raw(self.url).to_owned(), vec!["args"]);
        let mut edits = vec![layout.rename(command, url_key)];
        // A host that rewrites its file may have added or dropped the `type`, or given the variables a section.
        match (node.get("type"), kind) {
            (_, "") => removed.push("type"),
            (Some(written), _) => edits.push((written.span.clone(), quoted(kind))),
            (None, _) => url += &(layout.separator(node, command) + &layout.member("type", &quoted(kind))),
        }
        if table_key.is_empty() && variables.members().len() == 1 && layout.is_inline(variables) {
            removed.extend(["env", "environment"]);
        } else {
            let usual = if layout.syntax == Syntax::Json { "headers" } else { "http_headers" };
            edits.push(layout.rename(variables, if table_key.is_empty() { usual } else { table_key }));
            edits.extend(layout.removals(variables, &[URL_VARIABLE]));
            let headers = variables.members().iter().filter_map(|(key, value)| Some((value, self.header_in(key)?)));
            edits.extend(headers.map(|(value, name)| layout.rename(value, name)));
        }
        match (node.get(PASSED), self.bearer) {
            (Some(passed), Some(variable)) => {
                let item = passed.list().unwrap_or_default().iter().find(|item| item.text() == Some(variable));
                let spelled = item.map_or(quoted(variable), |item| layout.raw(item).to_owned());
                edits.extend([layout.rename(passed, BEARER), (passed.span.clone(), spelled)]);
            }
            _ => removed.push(PASSED),
        }
        edits.push((command.span.clone(), url));
        edits.extend(layout.removals(node, &removed));
        edits
    }
}
