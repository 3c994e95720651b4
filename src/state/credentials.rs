//! What logins have issued, and to whom.
