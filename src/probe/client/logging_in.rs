//! Where the client stops to log in.

use std::time::Instant;

use super::{Outcome, Probe, Stop};
use crate::probe::Reply;
use crate::probe::login::{Challenge, Login, Tried, Web};

impl Probe {
    /// Calls `send` again after each login that a refusal leads to. A server has not acted on a request that it refused so.
    pub(super) fn logging_in(&mut self, mut send: impl FnMut(&mut Probe) -> Outcome<Reply>) -> Outcome<Reply> {
        // A probe's refusals are what its cases are about.
        if self.user.is_none() || self.is_ending || self.login_failure.is_some() {
            return send(self);
        }
        self.renew_login();
        let mut tried = Tried::default();
        loop {
            let reply = send(self)?;
            let Some(challenge) = Challenge::of(&reply) else { return Ok(reply) };
            let responded = self.with_login(|login, web| login.respond(web, &challenge, &mut tried));
            if responded != Ok(true) {
                let refused =
                    (reply.status == Some(401)).then(|| Stop::skipped("the server refused the login's token"));
                self.login_failure = responded.clone().err().or(refused);
                return responded.map(|_| reply);
            }
        }
    }

    /// Replaces a token that is about to expire.
    pub(in crate::probe) fn renew_login(&mut self) {
        if self.context.options.login.as_ref().is_some_and(Login::is_due) {
            let _ = self.with_login(Login::renew);
        }
    }

    /// Logs in although the server has let us in so far, since it may guard only its tools.
    pub fn log_in_unasked(&mut self) -> Outcome {
        self.login_failure.clone().map_or_else(|| self.with_login(Login::volunteer), Err)
    }

    fn with_login<T: Default>(&mut self, work: impl FnOnce(&Login, &mut Web) -> anyhow::Result<T>) -> Outcome<T> {
        let Some(login) = &self.context.options.login else { return Ok(T::default()) };
        let Some(mut web) = Web::new(&self.context, &self.record.recorder, login, self.revision) else {
            return Ok(T::default());
        };
        let done = work(login, &mut web);
        self.has_logged_in = true;
        if !self.is_open {
            // The server's time to open starts anew.
            self.launched = Instant::now();
        }
        done.map_err(|error| match self.context.is_out_of_time() {
            true => Stop::OutOfTime,
            false => Stop::Skipped(format!("the login failed: {error:#}")),
        })
    }
}
