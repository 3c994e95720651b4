use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic is contained where it happens, so what it left locked stays in use.
pub fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}
