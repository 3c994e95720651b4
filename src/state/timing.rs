//! Every grace period: how long rules wait before they conclude that a message will not come, or did not cross another.
//!
//! A limit that is itself the subject of a rule, such as the lifetime of a token, stands beside that rule.

use std::time::Duration;

/// Two messages sent at the same moment have both arrived by then, even over a slow network.
pub const CROSSING: Duration = Duration::from_secs(5);
/// A notification may trail the listing that shows its change by this much, since senders debounce them.
pub const CHANGE_NOTICE: Duration = Duration::from_secs(5);
/// A request this soon after a response may have left the client before that response was read, even on loopback.
pub const LOCAL_CROSSING: Duration = Duration::from_millis(50);
/// The same for a client on a slow network.
pub const NETWORK_CROSSING: Duration = Duration::from_secs(1);
/// One HTTP request may get this far ahead of another that was sent before it.
pub const OVERTAKING: Duration = Duration::from_millis(100);

/// Two clocks, or a request and its handling, may be this far apart.
pub const CLOCK_SKEW: Duration = Duration::from_secs(300);
/// A retry may seem this early, since a timer may start before the whole response has arrived.
pub const BACKOFF_SLACK: Duration = Duration::from_millis(100);
/// A reconnection may seem this early, given coarse timers and two trips over the network.
pub const RECONNECT_SLACK: Duration = Duration::from_millis(50);

/// A request that needs no work, such as a ping, is answered within this time.
pub const INSTANT_ANSWER: Duration = Duration::from_secs(1);
/// A request that runs no tool is answered within this time, even if a gateway has to fetch a list from elsewhere.
pub const QUICK_ANSWER: Duration = Duration::from_secs(30);
/// Hosts wait about this long for a server to open.
pub const OPENING_TIMEOUT: Duration = Duration::from_secs(30);
/// A cancellation that comes sooner is a test of cancelling, since no timeout is this short.
pub const SHORTEST_TIMEOUT: Duration = Duration::from_millis(200);
/// A client that leaves sooner after a request was leaving anyway.
pub const SHORTEST_WAIT: Duration = Duration::from_millis(900);
/// A shell pipe closes stdin sooner than this and still reads the answers. No host gives up sooner.
pub const LONGEST_PIPE: Duration = Duration::from_secs(8);
/// A client that lost a race with the closing of an idle connection has sent its request again by then.
pub const RETRY_WINDOW: Duration = Duration::from_secs(5);
/// A refused request that is sent again later than this was sent by a user or a health check, not by a loop.
pub const RETRY_LOOP: Duration = Duration::from_mins(1);
/// A server may honour a replaced refresh token this long, for a client that lost the response.
pub const ROTATION_GRACE: Duration = Duration::from_mins(5);
/// A login comes before the revision is agreed, so its verdicts wait this long for that.
pub const REVISION_WAIT: Duration = Duration::from_secs(120);

/// A cursor that is refused this soon has not expired.
pub const CURSOR_LIFE: Duration = Duration::from_secs(10);
/// A client that means to read the next page has asked for it by then.
pub const NEXT_PAGE: Duration = Duration::from_secs(30);
/// A stateless server may change a list without notice, which is likely once a listing is as old as a deployment takes.
pub const DEPLOYMENT: Duration = Duration::from_secs(300);

/// A stream may stay open this long after its response.
pub const STREAM_LINGER: Duration = Duration::from_secs(10);
/// A client may wait this long before it reconnects, when the server names no time.
pub const DEFAULT_RETRY: Duration = Duration::from_secs(3);
/// This long after its time to reconnect, a client that is still running has given up.
pub const RECONNECT_GRACE: Duration = Duration::from_secs(30);
/// The same, when the capture ends sooner.
pub const RECONNECT_GRACE_AT_END: Duration = Duration::from_millis(500);
/// A stream that is closed sooner was not closed by anyone cancelling a request or saving a capture.
pub const IMMEDIATE_CLOSE: Duration = Duration::from_millis(100);
/// A signal and the closing of stdin that are closer together than this may have been sent in either order.
pub const SIGNAL_CROSSING: Duration = Duration::from_millis(100);
/// A server has this long to exit after its stdin closes: just under the two seconds that the official SDKs wait.
pub const EXIT_GRACE: Duration = Duration::from_millis(1900);
/// A server that nobody signals, and that still runs this long after its stdin closed, is not about to exit.
pub const EXIT_OVERDUE: Duration = Duration::from_secs(10);

/// A task is handed out within this time, or it has not spared the client the wait.
pub const TASK_HANDLE: Duration = Duration::from_secs(30);
/// Without a clock, a first poll is taken to come within this time.
pub const FIRST_POLL: Duration = Duration::from_mins(1);
/// A task counts as abandoned after this long without a request, and as many poll intervals.
pub const TASK_ABANDONED: Duration = Duration::from_mins(5);
/// A task may outlive its time to live by this much, counted from its end since some servers restart the clock there.
pub const TASK_CLEANUP: Duration = Duration::from_hours(1);
