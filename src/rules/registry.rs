//! The list of checks is a type, so that a hook which a check leaves out costs nothing.

use std::marker::PhantomData;

use super::Check;

pub trait Registry {
    type OfRun: Default;
    type OfSession: Default;

    /// Hands `caller` each check in order.
    fn call(of_run: &mut Self::OfRun, of_session: &mut Self::OfSession, caller: &mut impl Caller);
}

pub trait Caller {
    fn call(&mut self, check: &mut dyn Check);

    /// Returns true if the hook is about [a plain call](crate::state::Message::is_plain_call).
    fn is_plain_call(&self) -> bool;

    fn is_http(&self) -> bool;
}

/// A check that remembers nothing, or remembers across sessions.
pub struct PerRun<C>(PhantomData<C>);

/// A check of which each session gets its own.
pub struct PerSession<C>(PhantomData<C>);

impl<C: Check + Default> Registry for PerRun<C> {
    type OfRun = C;
    type OfSession = ();

    #[inline(always)]
    fn call(check: &mut C, _: &mut (), caller: &mut impl Caller) {
        caller.call(check);
    }
}

impl<C: Check + Default> Registry for PerSession<C> {
    type OfRun = ();
    type OfSession = C;

    #[inline(always)]
    fn call(_: &mut (), check: &mut C, caller: &mut impl Caller) {
        caller.call(check);
    }
}

/// Checks that have nothing to judge or remember in a plain call, which is most traffic. Passing them by spares the
/// processor's cache their code.
pub struct SkipPlainCalls<R, const ON_HTTP: bool = true>(PhantomData<R>);

/// The same, for checks of HTTP.
pub type SkipPlainStdioCalls<R> = SkipPlainCalls<R, false>;

impl<R: Registry, const ON_HTTP: bool> Registry for SkipPlainCalls<R, ON_HTTP> {
    type OfRun = R::OfRun;
    type OfSession = R::OfSession;

    #[inline(always)]
    fn call(of_run: &mut Self::OfRun, of_session: &mut Self::OfSession, caller: &mut impl Caller) {
        if !caller.is_plain_call() {
            std::hint::cold_path();
        } else if ON_HTTP || !caller.is_http() {
            return;
        }
        R::call(of_run, of_session, caller);
    }
}

impl<First: Registry, Rest: Registry> Registry for (First, Rest) {
    type OfRun = (First::OfRun, Rest::OfRun);
    type OfSession = (First::OfSession, Rest::OfSession);

    #[inline(always)]
    fn call(of_run: &mut Self::OfRun, of_session: &mut Self::OfSession, caller: &mut impl Caller) {
        First::call(&mut of_run.0, &mut of_session.0, caller);
        Rest::call(&mut of_run.1, &mut of_session.1, caller);
    }
}

/// Joins registries, in the order that they run.
macro_rules! registry {
    ($only:ty $(,)?) => { $only };
    ($first:ty, $($rest:ty),+ $(,)?) => { ($first, registry![$($rest),+]) };
}
pub(super) use registry;
