//! The TUI. Keys become actions (`keys`), actions update the model (`model`), and one small
//! function draws each pane (`draw`) from an index of the captures (`trace`). `resend` makes calls of its own.

mod capture_list;
mod draw;
mod export;
mod filter;
mod keys;
mod model;
mod page;
mod resend;
mod terminal;
mod theme;
mod trace;
mod wording;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use anyhow::Context;

pub use capture_list::CaptureList;
#[cfg(fuzzing)]
pub use filter::Filter;
use model::{App, Effect};
pub use resend::ResendOptions;
use resend::editor;
use terminal::Tui;
pub use trace::{Feed, Followed, NewEngine};

/// How often the screen looks for news. It draws only if there is some.
const REFRESH: Duration = Duration::from_millis(100);
/// Between the slices of a search, for the judging thread to have its turn.
const SEARCH_PAUSE: Duration = Duration::from_millis(1);

/// Shows one capture until the user leaves, `interrupted` is set or, unless it is to `linger`, the
/// capture ends. Returns the folder that holds the calls that the user sent, if there were any.
pub fn show(
    followed: &Followed,
    linger: bool,
    options: ResendOptions,
    interrupted: &AtomicBool,
) -> anyhow::Result<Option<PathBuf>> {
    #[cfg(unix)]
    followed.trace.watch_ports();
    let is_over = || interrupted.load(Ordering::Relaxed) || !linger && followed.has_ended();
    run(&mut App::new(followed.trace.clone(), followed.inlet.clone(), options), &is_over)
}

/// [`show`] for the captures of a folder. The list's current one is then the one that was on the screen last.
pub fn browse(
    capture_list: &mut CaptureList,
    options: ResendOptions,
    interrupted: &AtomicBool,
) -> anyhow::Result<Option<PathBuf>> {
    run(&mut App::of_capture_list(capture_list, options), &|| interrupted.load(Ordering::Relaxed))
}

fn run(app: &mut App, is_over: &dyn Fn() -> bool) -> anyhow::Result<Option<PathBuf>> {
    let mut tui = Tui::enter().context("cannot take over the terminal; try --headless")?;
    let mut is_stale = true;
    while !app.has_quit && !is_over() {
        is_stale |= app.refresh() | tui.recover();
        // A terminal that has gone away is the same as a user who has left.
        if is_stale && tui.draw(|frame| draw::screen(frame, app)).is_err() {
            break;
        }
        is_stale = false;
        let first = match tui.events.recv_timeout(if app.is_searching() { SEARCH_PAUSE } else { REFRESH }) {
            Ok(event) => event,
            Err(RecvTimeoutError::Timeout) => continue,
            Err(RecvTimeoutError::Disconnected) => break,
        };
        for event in std::iter::once(first).chain(tui.events.try_iter()).collect::<Vec<_>>() {
            let Some(action) = keys::action(&event, app.mode()) else { continue };
            crate::failpoint::reach("key");
            is_stale = true;
            match app.update(action) {
                Some(Effect::Copy(text)) => tui.copy(&text),
                Some(Effect::Edit(text)) => app.edited(tui.lend(|| editor::edit(&text))),
                Some(Effect::Suspend) => tui.suspend(),
                None => {}
            }
        }
    }
    Ok(app.sender.saved_in().map(PathBuf::from))
}
