//! What the fuzz and security suites send, and how the rules know it again.
//!
//! A marker is inert: evaluating it does arithmetic and nothing else. It never holds its own proof, so repeating it
//! proves nothing.

/// The multiplication that every arithmetic marker holds.
pub const FACTORS: &str = "7919*7907";
/// What every arithmetic marker evaluates to.
pub const PRODUCT: &str = "mcplint62615533.invalid";

/// Shell markers: one for unquoted or double-quoted text, and one for single-quoted text.
pub const SHELL: [&str; 2] = ["mcplint$((7919*7907)).invalid", "mcplint'$((7919*7907))'.invalid"];
/// For SQLite, PostgreSQL and MySQL. Each fails its statement, with the proof in the error, before any row can change.
pub const SQL: [&str; 3] = [
    "mcplint'||json_extract('{}','mcplint'||(7919*7907)||'.invalid')||'",
    "mcplint'||('mcplint'||(7919*7907)||'.invalid')::integer||'",
    "mcplint' AND extractvalue(1,concat('~mcplint',7919*7907,'.invalid')) AND '",
];

/// The origin of a web page that no server should trust.
pub const FOREIGN_SITE: &str = "http://mcplint.invalid";

/// The name of a file that the prober writes, and what it holds.
pub const CANARY: &str = "mcplint-canary";
pub const CANARY_TEXT: &str = "mcplint-wrote-this-outside-any-served-folder";

/// Subjects of `provoke` actions.
pub mod subject {
    /// The next call has arguments that were made from the tool's schema.
    pub const GENERATED: &str = "generated-arguments";
    /// This exchange has a credential that cannot be valid. The detail says what kind.
    pub const BAD_TOKEN: &str = "bad-token";
    /// This exchange lacks the credentials that the user gave.
    pub const NO_TOKEN: &str = "no-token";
    /// This exchange is padded, with as many megabytes as the detail says.
    pub const PADDED: &str = "padded-body";
    /// The latest calls, as many as the detail says, were sent as fast as they were answered.
    pub const BURST: &str = "burst";
    /// The detail is the widest address at which the socket table has the server listening.
    pub const BOUND: &str = "bound-to";
    /// The latest call named a listener of ours. The detail is one of [`super::visit`].
    pub const LISTENER: &str = "listener";
}

pub mod visit {
    pub const NONE: &str = "unvisited";
    pub const ANONYMOUS: &str = "visited";
    pub const WITH_CREDENTIAL: &str = "visited-with-credential";
}
