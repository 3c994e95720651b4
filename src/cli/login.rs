//! The flags of the OAuth login, and the user's browser.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, ensure};
use url::Url;

use super::output::{print_stderr, shown};
use super::prompt::Prompt;
use crate::probe::{Browser, Grant, Login, LoginSettings, Setup};
use crate::protocol::locality::is_loopback;
use crate::source::http::PrivateAddresses;
use crate::syntax::text::printable;

const HEADING: &str = "Login";
const SECRET_VARIABLE: &str = "MCPLINT_CLIENT_SECRET";
const MAX_SECRET_BYTES: u64 = 64 * 1024;

#[derive(Clone, clap::Args)]
pub struct LoginArgs {
    /// Log in with the browser when the server demands it
    #[arg(long, group = "grant", help_heading = HEADING)]
    login: bool,
    /// Log in without a browser, as --client-id with its secret
    #[arg(long, group = "grant", requires = "client_id", help_heading = HEADING)]
    client_credentials: bool,
    /// Log in as this registered client [default: register a new one]
    #[arg(long, value_name = "ID", requires = "grant", help_heading = HEADING)]
    client_id: Option<String>,
    /// Read that client's secret from this file [default: the variable MCPLINT_CLIENT_SECRET]
    #[arg(long, value_name = "FILE", requires = "client_id", help_heading = HEADING)]
    pub client_secret_file: Option<PathBuf>,
    /// Use this client id metadata document, if the authorization server takes those
    #[arg(long, value_name = "URL", value_parser = document_url, requires = "grant", help_heading = HEADING)]
    client_metadata_url: Option<String>,
    /// Log in at this authorization server only
    #[arg(long, value_name = "URL", requires = "grant", help_heading = HEADING)]
    issuer: Option<String>,
    /// Ask for this scope instead of those that the server suggests (repeatable)
    #[arg(long = "scope", value_name = "SCOPE", requires = "grant", help_heading = HEADING)]
    scopes: Vec<String>,
    /// Where on this machine the browser comes back [default: http://127.0.0.1:PORT/callback, on a free port]
    #[arg(long, value_name = "URL", value_parser = redirect_uri, requires = "grant", help_heading = HEADING)]
    redirect_uri: Option<Url>,
    /// Store the tokens in ~/.mcplint/logins, where later runs on this URL find them
    #[arg(long, requires = "grant", help_heading = HEADING)]
    save_login: bool,
    /// Delete this server's stored login first
    #[arg(long, help_heading = HEADING)]
    forget_login: bool,
    /// Do not log in, and do not use a stored login
    #[arg(long, conflicts_with = "grant", help_heading = HEADING)]
    no_login: bool,
    /// Whether a login may lead to loopback and private addresses
    #[arg(long, value_name = "WHEN", default_value = "auto", help_heading = HEADING)]
    private_addresses: PrivateAddresses,
    /// Without `--login`, a person at a terminal is asked.
    #[arg(skip)]
    pub asks: bool,
    /// The first server for which the client's secret was read.
    #[arg(skip)]
    secret_is_for: Arc<OnceLock<Url>>,
}

impl LoginArgs {
    /// A server that is given an `Authorization` header gets no login.
    pub fn apply(&self, setup: &mut Setup) -> anyhow::Result<()> {
        let Some(server) = setup.target.url() else { return Ok(()) };
        if self.forget_login {
            let was_stored = Login::forget(server)?;
            print_stderr(if was_stored { "Deleted the stored login\n" } else { "There is no stored login\n" });
        }
        if self.no_login || setup.options.headers.iter().any(|added| added.name == http::header::AUTHORIZATION) {
            return Ok(());
        }
        let browser = |prompt| Some(Grant::Browser(Box::new(UsersBrowser { prompt, is_wanted: OnceLock::new() })));
        let grant = match Prompt::new(&setup.is_interrupted) {
            _ if self.client_credentials => Some(Grant::ClientCredentials),
            _ if self.login => browser(None),
            prompt @ Some(_) if self.asks => browser(prompt),
            _ => None,
        };
        let settings = LoginSettings {
            grant,
            client_id: self.client_id.clone(),
            client_secret: self.client_secret(server)?,
            client_metadata_url: self.client_metadata_url.clone(),
            issuer: self.issuer.clone(),
            scopes: self.scopes.iter().flat_map(|scopes| scopes.split_whitespace()).map(str::to_owned).collect(),
            redirect_uri: self.redirect_uri.clone(),
            private_addresses: self.private_addresses,
            saves: self.save_login,
        };
        setup.options.login = Login::new(server, settings)?;
        Ok(())
    }

    fn client_secret(&self, server: &Url) -> anyhow::Result<Option<String>> {
        let secret = match &self.client_secret_file {
            Some(path) => Some(read_secret(path)?),
            None => std::env::var(SECRET_VARIABLE).ok().filter(|_| self.client_id.is_some()),
        };
        let secret = secret.map(|secret| secret.trim().to_owned()).filter(|secret| !secret.is_empty());
        ensure!(
            secret.is_some() || !self.client_credentials,
            "--client-credentials needs the client's secret; export {SECRET_VARIABLE}, or give --client-secret-file"
        );
        // Each server names its own authorization server, which would be sent the secret.
        ensure!(
            secret.is_none() || self.issuer.is_some() || self.secret_is_for.get_or_init(|| server.clone()) == server,
            "a client's secret for several servers needs --issuer, so that no other authorization server gets it"
        );
        Ok(secret)
    }
}

fn read_secret(path: &Path) -> anyhow::Result<String> {
    let mut text = String::new();
    File::open(path)
        .and_then(|file| {
            let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
            decoder.strip_bom(true).build(file.take(MAX_SECRET_BYTES)).read_to_string(&mut text)
        })
        .with_context(|| format!("cannot read {} (check the path given to --client-secret-file)", shown(path)))?;
    ensure!(text.trim().lines().count() == 1, "{} must hold the client's secret alone, on one line", shown(path));
    Ok(text)
}

fn document_url(text: &str) -> Result<String, &'static str> {
    let is_fit = Url::parse(text).is_ok_and(|url| url.scheme() == "https" && url.path() != "/");
    is_fit.then(|| text.to_owned()).ok_or("give an https URL with a path, such as https://example.com/client.json")
}

fn redirect_uri(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| url.scheme() == "http" && is_loopback(url) && url.query().is_none());
    url.ok_or("give an http URL on this machine, such as http://127.0.0.1:8976/callback")
}

struct UsersBrowser {
    /// Set if the user has yet to say that they want to log in.
    prompt: Option<Prompt>,
    is_wanted: OnceLock<bool>,
}

impl Browser for UsersBrowser {
    fn is_wanted(&self, server: &Url) -> bool {
        let question = format!("{} demands a login. Log in with the browser?", server.origin().ascii_serialization());
        *self.is_wanted.get_or_init(|| self.prompt.as_ref().is_none_or(|it| it.confirm(&question, true) == Some(true)))
    }

    fn open(&self, url: &Url) {
        let lead = if open_in_browser(url) { "Log in with the browser, or open" } else { "To log in, open" };
        print_stderr(&format!("{lead} this URL:\n  {}\n", printable(url.as_str())));
    }
}

/// Returns false if no browser could be started. No shell reads the URL.
pub fn open_in_browser(url: &Url) -> bool {
    let platform = match std::env::consts::OS {
        "macos" => "open",
        "windows" => "rundll32 url.dll,FileProtocolHandler",
        _ => "xdg-open",
    };
    let chosen = std::env::var("BROWSER").ok().filter(|chosen| !chosen.trim().is_empty());
    let chosen = chosen.as_deref().unwrap_or(platform);
    // By convention it may also list several commands, as PATH does.
    let listed = Vec::from_iter(std::env::split_paths(chosen).map(|it| it.to_string_lossy().into_owned()));
    std::iter::once(chosen).chain(listed.iter().map(String::as_str)).any(|command| launch(command, url).is_some())
}

fn launch(command: &str, url: &Url) -> Option<()> {
    let mut words = if Path::new(command).is_file() { vec![command.to_owned()] } else { shlex::split(command)? };
    if !command.contains("%s") {
        words.push("%s".to_owned());
    }
    let (program, arguments) = words.split_first()?;
    let mut browser = Command::new(program);
    browser.args(arguments.iter().map(|word| word.replace("%s", url.as_str()))).env_remove(SECRET_VARIABLE);
    // Ctrl-C in the terminal must not close the user's browser.
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut browser, 0);
    let mut child = browser.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()?;
    let _ = std::thread::Builder::new().spawn(move || child.wait());
    Some(())
}
