use std::time::Duration;

/// Where advice on operations draws its lines. The user may move them.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub call: Duration,
    pub stream_silence: Duration,
    pub result_bytes: usize,
    pub tool_list_bytes: usize,
    pub tools: usize,
}

impl Default for Limits {
    fn default() -> Limits {
        /// Roughly 25,000 tokens.
        const HUGE_BYTES: usize = 100_000;
        Limits {
            call: Duration::from_secs(60),
            // Just under the minute after which common proxies drop an idle connection.
            stream_silence: Duration::from_secs(55),
            result_bytes: HUGE_BYTES,
            tool_list_bytes: HUGE_BYTES,
            tools: 100,
        }
    }
}
