//! The server on this process's stdin and stdout.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::mpsc::Receiver;

use super::Endpoint;
use super::call::{self, StreamSender};
use super::checks::{self, Checked};
use crate::capture::record::{End, EndReason, MAX_FRAME_BYTES};
use crate::capture::recorder::{Pipe, PipeTap};
use crate::exam::http::StreamItem;
use crate::protocol::Side;

/// How long the calls that are under way when stdin closes may take.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

pub async fn serve_stdio(endpoint: &Arc<Endpoint>, tap: PipeTap) {
    let (sender, items) = call::channel();
    let reading = async {
        let _ = read(endpoint, sender, &tap).await;
        tap.finish(Pipe::Stdin);
        tap.end(End::new(EndReason::Closed, Some(Side::Client)));
        tokio::time::sleep(DRAIN_TIMEOUT).await;
    };
    tokio::select! {
        () = reading => {}
        _ = write(items, &tap) => {}
    }
}

/// An overlong line is read in parts, none of which is JSON.
async fn read(endpoint: &Arc<Endpoint>, sender: StreamSender, tap: &PipeTap) -> io::Result<()> {
    let (mut stdin, mut line) = (BufReader::new(tokio::io::stdin()), Vec::new());
    while (&mut stdin).take(MAX_FRAME_BYTES as u64).read_until(b'\n', &mut line).await? > 0 {
        tap.chunk(Pipe::Stdin, &line);
        let refusal = match checks::parse(&line) {
            Ok(message) => take(endpoint, &message, &sender).err().and_then(|failure| failure.response(&message)),
            Err(_) if line.trim_ascii().is_empty() => None,
            Err(failure) => failure.response(&Value::Null),
        };
        if let Some(refusal) = refusal {
            let _ = sender.send(StreamItem::Response(refusal)).await;
        }
        line.clear();
        // So that a request finds the effects of the one before it.
        tokio::task::yield_now().await;
    }
    Ok(())
}

fn take(endpoint: &Arc<Endpoint>, message: &Value, sender: &StreamSender) -> Checked {
    if !endpoint.check_envelope(message)? {
        endpoint.common.receive(message.clone());
        return Ok(());
    }
    if endpoint.revision.is_stateless() {
        endpoint.check_stateless(message, None)?;
    }
    endpoint.start(message.clone(), Arc::clone(&endpoint.common), sender.clone());
    Ok(())
}

async fn write(mut items: Receiver<StreamItem>, tap: &PipeTap) -> io::Result<()> {
    let mut stdout = tokio::io::stdout();
    while let Some(item) = items.recv().await {
        let (StreamItem::Message(message) | StreamItem::Response(message)) = item else { continue };
        let line = format!("{message}\n");
        tap.chunk(Pipe::Stdout, line.as_bytes());
        stdout.write_all(line.as_bytes()).await?;
        stdout.flush().await?;
    }
    Ok(())
}
