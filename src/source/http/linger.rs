//! Closes a client's connection in stages (RFC 9112, section 9.6).

use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// How long a client may stay silent without closing its side. What it sends later is met with a reset.
const MAX_SILENCE: Duration = Duration::from_secs(30);
const BUFFER_BYTES: usize = 16 * 1024;

/// Ends our side, and discards what the client still sends. To close on unread data would reset the connection,
/// and a client that is still uploading would get a broken pipe in place of its response.
pub async fn close(mut stream: impl AsyncRead + AsyncWrite + Unpin) {
    let _ = stream.shutdown().await;
    let mut discarded = vec![0; BUFFER_BYTES];
    while let Ok(Ok(1..)) = tokio::time::timeout(MAX_SILENCE, stream.read(&mut discarded)).await {}
}
