//! What the relay has learned of one upstream.
//!
//! Clients keep their registration and the metadata, and will not show them again to a proxy that
//! has restarted. So these are saved. They hold no secret.

use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::url_map::key_of;
use crate::atomic_file;
use crate::capture::folder;
use crate::capture::redact::PathKeys;
use crate::source::http::discovery::{Endpoints, Role};
use crate::source::http::ssrf_guard::SeenInPublic;
use crate::state::Table;

const FORMAT_VERSION: u32 = 1;
/// Past this many of one kind, the oldest is forgotten.
const MAX_ENTRIES: usize = 256;

#[derive(Default)]
pub struct State {
    pub endpoints: Endpoints,
    /// The real resource behind each that a client was shown.
    pub resources: Table<String, String, MAX_ENTRIES>,
    /// Each client id, with a callback of the proxy's that is registered for it.
    pub registered: Table<(String, String), (), MAX_ENTRIES>,
    /// By their keys, the redirect URIs that a callback took the place of in this run.
    pub awaited: Table<String, String, MAX_ENTRIES>,
    /// The client that was challenged last had dialled `/` for the upstream's path.
    pub dials_root: bool,
    seen_in_public: SeenInPublic,
    path: Option<PathBuf>,
    saved: Saved,
    keys: PathKeys,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Saved {
    version: u32,
    upstream_is_public: bool,
    endpoints: Vec<(String, Role)>,
    resources: Vec<(String, String)>,
    registered: Vec<(String, String)>,
}

impl State {
    /// A file that cannot be read is as good as none.
    pub fn load(upstream: &str, seen_in_public: SeenInPublic) -> State {
        let path = folder::home().ok().map(|home| home.join("oauth").join(format!("{}.json", key_of(upstream))));
        let keys = PathKeys::of(upstream);
        let text = path.as_ref().and_then(|path| std::fs::read_to_string(path).ok());
        let saved = text.and_then(|text| serde_json::from_str::<Saved>(&keys.restore(text)).ok());
        let saved = saved.filter(|saved| saved.version == FORMAT_VERSION).unwrap_or_default();
        seen_in_public.note_if(saved.upstream_is_public);
        let mut state = State { seen_in_public, path, keys, ..State::default() };
        saved.endpoints.iter().for_each(|(url, role)| state.endpoints.learn(url, *role));
        for (shown, real) in saved.resources {
            state.resources.insert(shown, real);
        }
        for registration in saved.registered {
            state.registered.insert(registration, ());
        }
        state.saved = state.to_saved();
        state
    }

    /// Writes only if something has changed.
    pub fn save(&mut self) -> io::Result<()> {
        let now = self.to_saved();
        let is_news = now != self.saved && !now.endpoints.is_empty();
        let Some(path) = self.path.as_ref().filter(|_| is_news) else { return Ok(()) };
        self.saved = now;
        let draft = folder::stage(path, self.keys.conceal(serde_json::to_string(&self.saved)?).as_bytes())?;
        atomic_file::persist(draft, path)?;
        Ok(())
    }

    fn to_saved(&self) -> Saved {
        // A query may hold a key.
        let resources = self.resources.iter().filter(|(_, real)| !real.contains(['?', '@']));
        let mut endpoints: Vec<_> = self.endpoints.iter().map(|(url, role)| (url.clone(), *role)).collect();
        endpoints.sort_by(|(first, _), (second, _)| first.cmp(second));
        Saved {
            version: FORMAT_VERSION,
            upstream_is_public: self.seen_in_public.get(),
            endpoints,
            resources: resources.map(|(shown, real)| (shown.clone(), real.clone())).collect(),
            registered: self.registered.iter().map(|(registration, ())| registration.clone()).collect(),
        }
    }
}
