//! The OAuth login of mcplint's own client. Each step goes through the recorder, and so is redacted and judged.

mod browser;
mod callback;
mod discovery;
mod registration;
mod store;
mod tokens;
mod web;

use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use url::Url;

use super::Reply;
use crate::protocol::names::header::WWW_AUTHENTICATE;
use crate::protocol::oauth::address;
use crate::source::http::PrivateAddresses;
use crate::sync::lock;
use crate::syntax::challenge::Challenges;
use crate::syntax::text::quote;
pub use browser::Browser;
use callback::Callback;
use discovery::Provider;
use registration::Client;
use tokens::Credentials;
pub use web::Web;

/// The most logins for one request, each of which has to ask for a further scope. After that, the login fails.
const MAX_LOGINS: usize = 3;

/// How a new token is obtained.
pub enum Grant {
    Browser(Box<dyn Browser>),
    ClientCredentials,
}

#[derive(Default)]
pub struct LoginSettings {
    /// Without one, only a stored login is used.
    pub grant: Option<Grant>,
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub client_metadata_url: Option<String>,
    /// The only authorization server that may be used.
    pub issuer: Option<String>,
    /// They take the place of those that the server suggests.
    pub scopes: Vec<String>,
    pub redirect_uri: Option<Url>,
    pub private_addresses: PrivateAddresses,
    /// The tokens are stored for later runs.
    pub saves: bool,
}

/// The login at one server, shared by all connections to it.
pub struct Login {
    server: Url,
    settings: LoginSettings,
    /// Set if the user has asked, now or earlier, to store the tokens.
    file: Option<PathBuf>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    credentials: Option<Credentials>,
    /// The issuer and the client of this run's latest login.
    client: Option<(String, Client)>,
    /// It stays open, since the client is registered for its port.
    callback: Option<Callback>,
}

/// What a server says when it refuses a request for want of a token or a scope.
#[derive(Default)]
pub struct Challenge {
    is_step_up: bool,
    scopes: Vec<String>,
    metadata_url: Option<String>,
}

/// What has been tried so far to get one request through.
#[derive(Default)]
pub struct Tried {
    has_refreshed: bool,
    logins: usize,
}

impl Challenge {
    pub fn of(reply: &Reply) -> Option<Challenge> {
        let lines = reply.headers.get_all(WWW_AUTHENTICATE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
        let header = Vec::from_iter(lines).join(", ");
        let challenges = Challenges::parse(&header);
        let get = |name| challenges.of_scheme("Bearer")?.get(name);
        let is_step_up = get("error") == Some("insufficient_scope");
        (reply.status == Some(401) || reply.status == Some(403) && is_step_up).then(|| Challenge {
            is_step_up,
            scopes: get("scope").unwrap_or_default().split_whitespace().map(str::to_owned).collect(),
            metadata_url: get("resource_metadata").map(str::to_owned),
        })
    }
}

impl Login {
    /// Returns `None` if there is neither a way to log in nor a stored login.
    pub fn new(server: &Url, settings: LoginSettings) -> anyhow::Result<Option<Login>> {
        let path = store::path_for(server);
        let path = if settings.saves { Some(path?) } else { path.ok() };
        let stored = path.as_deref().map(|path| store::read(path, server)).transpose()?.flatten();
        let credentials = stored.filter(|stored| settings.accepts(stored));
        let file = path.filter(|_| settings.saves || credentials.is_some());
        let is_of_use = credentials.is_some() || settings.grant.is_some();
        let state = Mutex::new(State { credentials, ..State::default() });
        Ok(is_of_use.then(|| Login { server: server.clone(), settings, file, state }))
    }

    /// Deletes the stored login of a server, and says whether there was one.
    pub fn forget(server: &Url) -> anyhow::Result<bool> {
        store::delete(&store::path_for(server)?)
    }

    pub fn access_token(&self) -> Option<String> {
        Some(lock(&self.state).credentials.as_ref()?.access_token.clone())
    }

    /// Each with the name of the header or parameter that carries it.
    pub(super) fn secrets(&self) -> Vec<(&'static str, String)> {
        let held = lock(&self.state).credentials.clone();
        let client_secret = held.as_ref().and_then(|held| held.client.secret.clone());
        let secrets = [
            ("authorization", held.as_ref().map(|held| format!("Bearer {}", held.access_token))),
            ("refresh_token", held.and_then(|held| held.refresh_token)),
            ("client_secret", client_secret.or_else(|| self.settings.client_secret.clone())),
        ];
        secrets.into_iter().filter_map(|(name, secret)| Some((name, secret?))).collect()
    }

    pub(super) fn is_due(&self) -> bool {
        let renew_at = lock(&self.state).credentials.as_ref().and_then(|held| held.renew_at);
        renew_at.is_some_and(|moment| moment <= Timestamp::now())
    }

    /// Replaces a token that is about to expire, where that needs no person. If that fails, the server's 401 follows.
    pub(super) fn renew(&self, web: &mut Web) -> anyhow::Result<()> {
        let state = &mut *lock(&self.state);
        let Some(held) = &mut state.credentials else { return Ok(()) };
        held.renew_at = None;
        if matches!(self.settings.grant, Some(Grant::ClientCredentials)) && held.client.secret.is_some() {
            let renewed = held.clone().with_client_credentials(web)?;
            return self.keep(state, renewed);
        }
        self.refresh(state, web)
    }

    /// Logs in at a server that has not demanded it, if it publishes where to.
    pub(super) fn volunteer(&self, web: &mut Web) -> anyhow::Result<()> {
        let is_needed = self.settings.grant.is_some() && self.access_token().is_none();
        if is_needed && discovery::resource_metadata(web, &self.server, None)?.is_some() {
            self.respond(web, &Challenge::default(), &mut Tried::default())?;
        }
        Ok(())
    }

    /// Returns true if there is a new token, with which the refused request is worth sending.
    pub(super) fn respond(&self, web: &mut Web, challenge: &Challenge, tried: &mut Tried) -> anyhow::Result<bool> {
        let state = &mut *lock(&self.state);
        let held = state.credentials.clone();
        let can_refresh = !challenge.is_step_up
            && !tried.has_refreshed
            && tried.logins == 0
            && held.as_ref().is_some_and(|held| held.refresh_token.is_some());
        let is_new = |scope: &String| held.as_ref().is_none_or(|held| !held.scopes.contains(scope));
        let may_help = match challenge.is_step_up {
            true => tried.logins < MAX_LOGINS && challenge.scopes.iter().any(is_new),
            false => tried.logins == 0,
        };
        let can_log_in = || may_help && self.is_wanted();
        if !can_refresh && !can_log_in() {
            return Ok(false);
        }
        let earlier_issuer = held.as_ref().map(|held| held.issuer.as_str());
        let provider = Provider::discover(web, &self.server, challenge, &self.settings, earlier_issuer)?;
        // Nothing that one authorization server issued may go to another.
        let held = held.as_ref().filter(|held| held.issuer == provider.issuer);
        if can_refresh && held.is_some() {
            tried.has_refreshed = true;
            match self.refresh(state, web) {
                Err(_) if can_log_in() => {}
                refreshed => return refreshed.map(|()| true).context("the stored login has ended; add --login"),
            }
        }
        if !can_log_in() {
            return Ok(false);
        }
        tried.logins += 1;
        let scopes = self.scopes(challenge, &provider, held);
        self.log_in(state, web, &provider, scopes).map(|()| true)
    }

    fn is_wanted(&self) -> bool {
        match &self.settings.grant {
            Some(Grant::Browser(browser)) => browser.is_wanted(&self.server),
            other => other.is_some(),
        }
    }

    /// The earlier scopes are asked for again, so that a step-up loses none.
    fn scopes(&self, challenge: &Challenge, provider: &Provider, held: Option<&Credentials>) -> Vec<String> {
        let wanted = match (&self.settings.scopes, &challenge.scopes) {
            (_, demanded) if challenge.is_step_up => demanded,
            (given, _) if !given.is_empty() => given,
            (_, demanded) if !demanded.is_empty() => demanded,
            _ => &provider.resource_scopes,
        };
        let mut scopes = held.map(|held| held.scopes.clone()).unwrap_or_default();
        let is_kept = self.file.is_some() && matches!(self.settings.grant, Some(Grant::Browser(_)));
        // Many providers issue a refresh token only for this scope. Alone, it would displace their default ones.
        let offline = "offline_access".to_owned();
        let wants_offline = is_kept && !wanted.is_empty() && provider.lists("scopes_supported", &offline) == Some(true);
        for scope in wanted.iter().chain(wants_offline.then_some(&offline)) {
            if !scopes.contains(scope) {
                scopes.push(scope.clone());
            }
        }
        scopes
    }

    fn log_in(&self, state: &mut State, web: &mut Web, provider: &Provider, scopes: Vec<String>) -> anyhow::Result<()> {
        if let Some((issuer, _)) = state.client.as_ref().filter(|_| self.settings.client_id.is_some()) {
            let other = quote(&provider.issuer);
            ensure!(
                *issuer == provider.issuer,
                "the server now names {other}, and --client-id belongs to another issuer"
            );
        }
        let unissued = |client| Credentials::unissued(&self.server, provider, client, scopes.clone());
        let credentials = if let Some(Grant::Browser(browser)) = &self.settings.grant {
            let endpoint = browser::authorization_endpoint(web, provider)?;
            let callback = match &mut state.callback {
                Some(callback) => callback,
                none => none.insert(Callback::listen(self.settings.redirect_uri.as_ref())?),
            };
            let client = match state.client.take() {
                Some((issuer, client)) if issuer == provider.issuer => client,
                _ => Client::obtain(web, provider, &self.settings, callback.uri(), &scopes)?,
            };
            state.client = Some((provider.issuer.clone(), client.clone()));
            browser::authorize(web, browser.as_ref(), callback, provider, endpoint, unissued(client)?)?
        } else {
            let client = Client::given(provider, &self.settings).context("client credentials need --client-id")?;
            state.client = Some((provider.issuer.clone(), client.clone()));
            unissued(client)?.with_client_credentials(web)?
        };
        self.keep(state, credentials)
    }

    fn refresh(&self, state: &mut State, web: &mut Web) -> anyhow::Result<()> {
        let held = state.credentials.as_mut().context("there is no token to refresh")?;
        // A refresh token may work only once, so runs that share one take turns, and a later one adopts the new tokens.
        let _turn = self.file.as_deref().and_then(store::lock);
        let stored = self.file.as_deref().and_then(|file| store::read(file, &self.server).ok()?);
        let is_newer = |stored: &Credentials| stored.access_token != held.access_token && self.settings.accepts(stored);
        if let Some(stored) = stored.filter(is_newer) {
            *held = stored;
            return Ok(());
        }
        let refresh_token = held.refresh_token.take().context("there is no refresh token")?;
        let renewed = held.clone().with_refresh_token(web, refresh_token)?;
        self.keep(state, renewed)
    }

    fn keep(&self, state: &mut State, credentials: Credentials) -> anyhow::Result<()> {
        let credentials = state.credentials.insert(credentials);
        self.file.as_deref().map_or(Ok(()), |file| store::write(file, credentials))
    }
}

impl LoginSettings {
    /// Returns false if the user now asks for another client, issuer or scope than a stored login has.
    fn accepts(&self, stored: &Credentials) -> bool {
        self.client_id.as_ref().is_none_or(|id| *id == stored.client.id)
            && self.issuer.as_ref().is_none_or(|issuer| is_same_issuer(issuer, &stored.issuer))
            && self.scopes.iter().all(|scope| stored.scopes.contains(scope))
    }
}

/// A slash at the end leads to the same metadata, and SDKs add one unasked.
fn is_same_issuer(one: &str, other: &str) -> bool {
    one.trim_end_matches('/') == other.trim_end_matches('/')
}

fn shown(url: &Url) -> String {
    crate::syntax::text::shorten(&address(url), 200).into_owned()
}
