//! The flags that name a server and say how to get in, for every subcommand in which mcplint is the client.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use url::Url;

use super::login::LoginArgs;
use super::output::ReportArgs;
use super::redaction::RedactionArgs;
use crate::probe::{Setup, Target};
use crate::source::http::{AddedHeader, Trust, Upstream};
use crate::syntax::text::quote;

/// The flags that make no sense for a stdio server.
pub const HTTP_FLAGS: [&str; 5] = ["header", "ca_cert", "insecure", "login", "client_credentials"];

#[derive(clap::Args)]
pub struct ServerArgs {
    /// The server's Streamable HTTP or HTTP+SSE endpoint
    #[arg(value_name = "URL", conflicts_with = "env")]
    url: Option<String>,
    /// Launch this stdio server
    #[arg(last = true, value_name = "SERVER", conflicts_with = "url", conflicts_with_all = HTTP_FLAGS)]
    pub command: Vec<OsString>,
    #[command(flatten)]
    pub connect: ConnectArgs,
}

#[derive(Clone, clap::Args)]
pub struct ConnectArgs {
    /// Send the server this header, filling in each ${VARIABLE} from the environment (repeatable)
    #[arg(long, short = 'H', value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// Give the server this variable; without a value, the current one is passed on (repeatable)
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    #[command(flatten)]
    pub access: AccessArgs,
}

#[derive(Clone, clap::Args)]
pub struct AccessArgs {
    /// Trust the certificates in this PEM file as well as the platform's (repeatable)
    #[arg(long, value_name = "FILE")]
    pub ca_cert: Vec<PathBuf>,
    /// Accept any certificate from the server
    #[arg(long)]
    insecure: bool,
    #[command(flatten)]
    pub login: LoginArgs,
}

impl ServerArgs {
    pub fn target(&self) -> anyhow::Result<Target> {
        target(self.url.as_deref(), &self.command)
    }

    /// `source` names the subcommand, and `folder` takes the captures.
    pub fn setup(
        &self,
        source: &str,
        folder: &Path,
        report: &ReportArgs,
        redaction: &RedactionArgs,
    ) -> anyhow::Result<Setup> {
        self.connect.setup(source, self.target()?, folder, report, redaction)
    }
}

impl ConnectArgs {
    pub fn setup(
        &self,
        source: &str,
        target: Target,
        folder: &Path,
        report: &ReportArgs,
        redaction: &RedactionArgs,
    ) -> anyhow::Result<Setup> {
        let mut inputs = self.access.ca_cert.iter().chain(&self.access.login.client_secret_file);
        inputs.try_for_each(|file| report.protect_input(file))?;
        let (mut setup, report, redaction) = (Setup::new(source, target, folder), report.clone(), redaction.clone());
        setup.engine = Box::new(move |source| report.engine(source));
        setup.redactor = Box::new(move || redaction.redactor());
        self.apply(&mut setup)?;
        Ok(setup)
    }

    pub fn has_headers(&self) -> bool {
        !self.header.is_empty()
    }

    pub fn has_variables(&self) -> bool {
        !self.env.is_empty()
    }

    /// Adds to the headers and variables that `setup` has.
    pub fn apply(&self, setup: &mut Setup) -> anyhow::Result<()> {
        for text in &self.header {
            setup.options.headers.push(AddedHeader::parse(text, |name| std::env::var(name).ok())?);
        }
        for text in &self.env {
            setup.options.environment.push(variable(text)?);
        }
        self.access.apply(setup)
    }
}

impl AccessArgs {
    pub fn apply(&self, setup: &mut Setup) -> anyhow::Result<()> {
        setup.trust = Trust { ca_files: self.ca_cert.clone(), insecure: self.insecure };
        self.login.apply(setup)
    }
}

pub fn target(url: Option<&str>, command: &[OsString]) -> anyhow::Result<Target> {
    match url {
        None if command.is_empty() => bail!("name the server: its URL, or its command after --"),
        None => Ok(Target::Command(command.to_vec())),
        Some(text) if !text.contains("://") => bail!(
            "the server's URL must start with http:// or https://; a command goes after --, as in `-- node server.js`"
        ),
        Some(text) => Upstream::parse(text).and_then(|_| Ok(Target::Url(Url::parse(text)?))),
    }
}

fn variable(text: &str) -> anyhow::Result<(OsString, OsString)> {
    match text.split_once('=') {
        Some(("", _)) => bail!("--env takes NAME or NAME=VALUE; give the name"),
        Some((name, value)) => Ok((name.into(), value.into())),
        None => std::env::var_os(text)
            .map(|value| (text.into(), value))
            .with_context(|| format!("--env {} is not set here; export it, or write NAME=VALUE", quote(text))),
    }
}
