//! The cookies of one connection. It has one endpoint and a short life, so their attributes do not matter.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use http::HeaderMap;
use http::header::SET_COOKIE;

use crate::sync::lock;

const MAX_COOKIES: usize = 64;

#[derive(Clone, Default)]
pub struct CookieJar(Arc<Mutex<BTreeMap<String, String>>>);

impl CookieJar {
    pub fn keep(&self, response: &HeaderMap) {
        let set = response.get_all(SET_COOKIE).iter().filter_map(|line| line.to_str().ok()?.split(';').next());
        let mut jar = lock(&self.0);
        for (name, value) in set.filter_map(|pair| pair.trim().split_once('=')) {
            if jar.len() < MAX_COOKIES || jar.contains_key(name) {
                jar.insert(name.to_owned(), value.to_owned());
            }
        }
    }

    pub fn header(&self) -> Option<String> {
        let pairs = Vec::from_iter(lock(&self.0).iter().map(|(name, value)| format!("{name}={value}")));
        (!pairs.is_empty()).then(|| pairs.join("; "))
    }
}
