//! The security suite: whom the server lets in, what it gives away, and what its tools do with inert markers.

mod browsers;
mod forgery;
mod injection;
mod leaks;
mod load;
mod metadata;
mod sockets;
mod tokens;
mod traversal;

use serde_json::Value as Json;

use super::fuzz::{Arguments, Role};
use super::{Plan, Server, Tool};
use crate::protocol::locality::is_this_machine;

/// Arguments of one tool that get each marker. The rest get none.
const MAX_MARKED_ARGUMENTS: usize = 4;
const NOT_LOCAL: &str = "the server is not on this machine";

/// What the user has to ask for.
#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Security suite")]
pub struct Consent {
    /// Pass tools the URL of a loopback listener of mcplint's, and see whether they connect to it
    #[arg(long)]
    check_forgery: bool,
    /// Fetch OAuth metadata from public https hosts that the server names, not only from its own origin
    #[arg(long)]
    follow_metadata: bool,
    /// Put the token of --header in the URL even if the server is remote, where logs may keep it
    #[arg(long)]
    token_in_url: bool,
    /// A real token that the server must refuse: expired, revoked, or issued for another server
    #[arg(long, value_name = "TOKEN", env = "MCPLINT_BAD_TOKEN", hide_env_values = true)]
    bad_token: Option<String>,
}

pub fn plan(server: &Server, plan: &mut Plan) {
    if server.is_http() {
        browsers::plan(server, plan);
        tokens::plan(server, plan);
    }
    leaks::plan(server, plan);
    if !server.is_newest_era {
        return;
    }
    if server.is_http() {
        metadata::plan(plan);
        sockets::plan(server, plan);
    }
    let targets = Vec::from_iter(server.callable().filter_map(|tool| Target::of(tool, server)));
    for target in &targets {
        injection::plan(target, plan);
        traversal::plan_tool(target, server, plan);
        forgery::plan(target, server, plan);
    }
    traversal::plan_resources(server, plan);
    load::plan(&targets, server, plan);
}

/// A tool, and arguments to put a marker in.
struct Target<'a> {
    tool: &'a Tool,
    arguments: Arguments<'a>,
}

impl<'a> Target<'a> {
    fn of(tool: &'a Tool, server: &Server) -> Option<Target<'a>> {
        Some(Target { tool, arguments: Arguments::of(tool.schema(), server.revision.into())? })
    }

    /// Arguments with `marker` in one string of one of the `roles`. A marker that the schema forbids is left to the fuzzer.
    fn marked(&self, roles: &[Role], marker: &str) -> Vec<Json> {
        let slots = self.arguments.free_texts().filter(|slot| roles.contains(&slot.role));
        let marked = slots.filter_map(|slot| self.arguments.with(slot, marker.into()));
        marked.filter(|arguments| self.arguments.is_valid(arguments)).take(MAX_MARKED_ARGUMENTS).collect()
    }

    /// Whether the tool's name, description or arguments speak of `role`.
    fn is_about(&self, role: Role) -> bool {
        let of_tool = ["name", "title", "description"].map(|member| self.tool.definition[member].as_str());
        let of_arguments =
            self.arguments.free_texts().flat_map(|slot| [Some(slot.name), slot.shape.text("description")]);
        of_tool.into_iter().chain(of_arguments).flatten().any(|text| role.is_in(text))
    }
}

/// Whether our files and our loopback are the server's too.
fn is_local(server: &Server) -> bool {
    server.url.as_ref().is_none_or(is_this_machine)
}

/// Puts what differs from run to run in the place of `placeholder`, in every string.
fn filled(input: &Json, placeholder: &str, value: &str) -> Json {
    match input {
        Json::String(text) => text.replace(placeholder, value).into(),
        Json::Array(items) => items.iter().map(|item| filled(item, placeholder, value)).collect(),
        Json::Object(members) => {
            members.iter().map(|(name, member)| (name, filled(member, placeholder, value))).collect()
        }
        other => other.clone(),
    }
}
