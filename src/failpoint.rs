//! Lets tests crash a debug build at a named place: `MCPLINT_FAILPOINT=engine:3` panics the third
//! time that `engine` is reached. A release build has none of this.

#[cfg(debug_assertions)]
pub fn reach(place: &str) {
    use std::sync::LazyLock;
    use std::sync::atomic::{AtomicU64, Ordering};

    static ARMED: LazyLock<Option<(String, u64)>> = LazyLock::new(|| {
        let setting = std::env::var("MCPLINT_FAILPOINT").ok()?;
        let (place, time) = setting.split_once(':')?;
        Some((place.to_owned(), time.parse().ok()?))
    });
    static REACHED: AtomicU64 = AtomicU64::new(0);

    if let Some((_, time)) = ARMED.as_ref().filter(|(armed, _)| armed == place) {
        assert!(REACHED.fetch_add(1, Ordering::Relaxed) + 1 != *time, "failpoint {place}");
    }
}

#[cfg(not(debug_assertions))]
pub fn reach(_: &str) {}
