//! What each leading host makes of a server's latest list of tools.

use std::rc::Rc;

use super::tracker::TrackedServer;
use crate::rulebook::hosts::{Host, ToolFate};
use crate::state::{Context, Message};

#[derive(Clone, Debug)]
pub struct HostTools {
    pub host: &'static Host,
    pub tools: Vec<ToolFate>,
}

impl TrackedServer {
    #[cold]
    pub fn note_tools(&mut self, page: &Rc<Message>, cx: &Context) {
        if cx.leading_hosts().next().is_some() && self.tool_list.update(page, cx) {
            let pages = self.tool_list.arrays();
            let of_host = |host: &'static Host| HostTools { host, tools: host.fates(cx.configured_name, &pages) };
            self.hosts = cx.leading_hosts().map(of_host).collect();
        }
    }
}
