//! Session ids, with which a stranger could take over a session. Each pseudonym keeps what rules judge in the id.

use std::collections::VecDeque;

use super::index::SHORTEST;
use super::store::{SecretStore, is_no_secret};
use super::values;
use crate::capture::record::Header;
use crate::protocol::names::header::SESSION_ID;
use crate::protocol::session_id::{LONGEST_COMPARED, Weakness};
use crate::syntax::equal::same_in_any_case;
use crate::syntax::pseudonym;

/// Enough for several servers that take turns.
const COMPARED_IDS: usize = 4;

/// The latest ids that servers issued.
#[derive(Default)]
pub struct Issued(VecDeque<String>);

impl Issued {
    pub fn hide_in(&mut self, headers: &mut [Header], is_response: bool, store: &mut SecretStore) {
        for Header { value, .. } in headers.iter_mut().filter(|sent| same_in_any_case(&sent.name, SESSION_ID)) {
            let id = value.trim_matches([' ', '\t']);
            let is_issued = is_response && id.len() <= LONGEST_COMPARED && store.session_ids.get(id).is_none();
            let earlier = self.0.iter().map(String::as_str).filter(|_| is_issued);
            let Some(pseudonym) = hide(id, earlier, store) else { continue };
            if is_issued {
                self.0.truncate(COMPARED_IDS - 1);
                self.0.push_front(id.to_owned());
            }
            *value = pseudonym.into();
        }
    }
}

/// The query parameter by which HTTP+SSE servers name a session.
pub fn is_parameter(name: &str) -> bool {
    ["sessionid", "session_id", "session-id"].iter().any(|known| known.eq_ignore_ascii_case(name))
}

/// `None` if the id was replaced already, or is so short that anyone can guess it.
pub fn hide<'a>(id: &str, earlier: impl IntoIterator<Item = &'a str>, store: &mut SecretStore) -> Option<String> {
    if let Some(known) = store.session_ids.recent(id) {
        return Some(known.clone());
    }
    if id.len() < SHORTEST || is_no_secret(id) || pseudonym::is_in(id) {
        return None;
    }
    let stray = id.chars().find(|c| !c.is_ascii_graphic());
    let replacement = store.session_ids.get(id).cloned().unwrap_or_else(|| {
        let label = Weakness::of(id, earlier).map(Weakness::label).or(stray.map(|_| "-invalid"));
        store.pseudonym(id) + &String::from_iter(stray) + label.unwrap_or_default()
    });
    // An id of plain words, such as `invalid-session`, may well be in an error by chance.
    let is_unusual = id.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase()) || id.len() >= 2 * SHORTEST;
    // A control character would break the JSON that a copy stands in.
    let is_searched = is_unusual && values::is_distinctive(id) && !stray.is_some_and(char::is_control);
    store.session_ids.insert(id, &replacement, is_searched);
    store.note_public(id);
    Some(replacement)
}
