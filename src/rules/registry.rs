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
