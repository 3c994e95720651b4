//! A queue of jobs, and the threads that work through it.

use std::sync::Mutex;

use crate::sync::lock;

/// Runs `work` on each job, on `threads` threads. The results are in the order of `jobs`.
pub fn map_in_parallel<J: Send, T: Send>(jobs: Vec<J>, threads: usize, work: impl Fn(J) -> T + Sync) -> Vec<T> {
    let queue = Mutex::new(jobs.into_iter().enumerate());
    let next = || lock(&queue).next();
    let drain = || Vec::from_iter(std::iter::from_fn(next).map(|(number, job)| (number, work(job))));
    let mut results: Vec<_> = std::thread::scope(|scope| {
        let joined = Vec::from_iter((0..threads).map(|_| scope.spawn(drain))).into_iter().map(|thread| thread.join());
        joined.flat_map(|results| results.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    });
    results.sort_by_key(|(number, _)| *number);
    results.into_iter().map(|(_, result)| result).collect()
}
