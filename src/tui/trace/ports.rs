//! Sees a local HTTP server restart, which the wire need not show. It reads the system's socket table, and dials nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use listeners::{Protocol, SocketState};
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use super::{Phase, Shared, Trace};
use crate::sync::lock;

const INTERVAL: Duration = Duration::from_millis(250);
/// Reading the table is costly, so it is read only while a server that has answered is missing from it. After this
/// many looks, it is read only now and then.
const EAGER_LOOKS: u32 = 40;
const SELDOM: u32 = 20;

#[derive(Default)]
struct Port {
    processes: BTreeSet<u32>,
    /// In the trace's time, when the server last ran.
    alive: u64,
    /// How many looks have failed to find a new process.
    missed: u32,
}

impl Shared {
    /// Watches the ports of the live servers for as long as the trace exists.
    pub fn watch_ports(&self) {
        let (trace, mut ports) = (Arc::downgrade(&self.0), BTreeMap::new());
        std::thread::spawn(move || {
            while trace.upgrade().map(|trace| look(&trace, &mut ports)).is_some() {
                std::thread::sleep(INTERVAL);
            }
        });
    }
}

fn look(shared: &Mutex<Trace>, ports: &mut BTreeMap<(u32, u16), Port>) {
    let trace = lock(shared);
    let live = (0..).zip(&trace.servers).filter(|(_, server)| trace.phase_of(server.launch) == Phase::Live);
    let local = Vec::from_iter(live.filter_map(|(at, server)| Some((at, server.local_port?, server.answered?))));
    let now = trace.now();
    drop(trace);
    let mut table = None;
    for (server, number, answered) in local {
        let port = ports.entry((server, number)).or_insert_with(|| Port { alive: answered, ..Port::default() });
        if port.missed == 0 && !port.processes.is_empty() && port.processes.iter().all(|process| runs(*process)) {
            port.alive = now;
            continue;
        }
        let is_first_look = port.missed == 0 && port.processes.is_empty();
        port.missed = port.missed.saturating_add(1);
        // The table never shows the server of another user, or one in a container.
        if port.missed > EAGER_LOOKS && (port.processes.is_empty() || !port.missed.is_multiple_of(SELDOM)) {
            continue;
        }
        let sockets = table.get_or_insert_with(|| listeners::get_all().unwrap_or_default()).iter();
        let listening = sockets.filter(|entry| {
            entry.protocol == Protocol::TCP && entry.state == SocketState::Listen && entry.socket.port() == number
        });
        let processes = BTreeSet::from_iter(listening.map(|entry| entry.process.pid));
        if processes.is_subset(&port.processes) {
            continue;
        }
        if !is_first_look {
            let sign = format!("the server restarted: a new process listens on port {number}");
            lock(shared).note_restart(server, port.alive, now, &sign);
        }
        *port = Port { processes, alive: now, missed: 0 };
    }
}

fn runs(process: u32) -> bool {
    process
        .try_into()
        .ok()
        .and_then(Pid::from_raw)
        .is_some_and(|process| test_kill_process(process) != Err(Errno::SRCH))
}
