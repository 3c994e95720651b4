//! The server on this process's stdin and stdout.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::mpsc::Receiver;

use super::Endpoint;
use super::call::{self, Outlet};
use super::checks::{self, Checked};
use crate::capture::record::{End, EndReason, MAX_FRAME_BYTES};
use crate::capture::recorder::{Pipe, PipeTap};
use crate::exam::http::Piece;
use crate::protocol::Side;

/// How long the calls that are under way when stdin closes may take.
const LAST_ANSWERS: Duration = Duration::from_secs(1);

pub async fn serve_stdio(endpoint: &Arc<Endpoint>, tap: PipeTap) {
    let (outlet, pieces) = call::outlet();
    let reading = async {
        let _ = read(endpoint, outlet, &tap).await;
        tap.finish(Pipe::Stdin);
        tap.end(End::new(EndReason::Closed, Some(Side::Client)));
        tokio::time::sleep(LAST_ANSWERS).await;
    };
    tokio::select! {
        () = reading => {}
        _ = write(pieces, &tap) => {}
    }
}

/// An overlong line is read in parts, none of which is JSON.
async fn read(endpoint: &Arc<Endpoint>, outlet: Outlet, tap: &PipeTap) -> io::Result<()> {
    let (mut stdin, mut line) = (BufReader::new(tokio::io::stdin()), Vec::new());
    while (&mut stdin).take(MAX_FRAME_BYTES as u64).read_until(b'\n', &mut line).await? > 0 {
        tap.chunk(Pipe::Stdin, &line);
        let refusal = match checks::parse(&line) {
            Ok(message) => take(endpoint, &message, &outlet).err().and_then(|failure| failure.response(&message)),
            Err(_) if line.trim_ascii().is_empty() => None,
            Err(failure) => failure.response(&Value::Null),
        };
        if let Some(refusal) = refusal {
            let _ = outlet.send(Piece::Response(refusal)).await;
        }
        line.clear();
        // So that a request finds the effects of the one before it.
        tokio::task::yield_now().await;
    }
    Ok(())
}

fn take(endpoint: &Arc<Endpoint>, message: &Value, outlet: &Outlet) -> Checked {
    if !endpoint.check_envelope(message)? {
        endpoint.common.hear(message.clone());
        return Ok(());
    }
    if endpoint.revision.is_stateless() {
        endpoint.check_stateless(message, None)?;
    }
    endpoint.start(message.clone(), Arc::clone(&endpoint.common), outlet.clone());
    Ok(())
}

async fn write(mut pieces: Receiver<Piece>, tap: &PipeTap) -> io::Result<()> {
    let mut stdout = tokio::io::stdout();
    while let Some(piece) = pieces.recv().await {
        let (Piece::Message(message) | Piece::Response(message)) = piece else { continue };
        let line = format!("{message}\n");
        tap.chunk(Pipe::Stdout, line.as_bytes());
        stdout.write_all(line.as_bytes()).await?;
        stdout.flush().await?;
    }
    Ok(())
}
