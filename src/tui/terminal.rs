//! Takes over the terminal, and gives it back however the screen ends.

use std::io::{self, BufWriter, Stdout, Write};
use std::mem::ManuallyDrop;
use std::sync::mpsc::{self, Receiver};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use crossterm::event::{
    self, DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture, Event,
};
use crossterm::terminal::{
    self, BeginSynchronizedUpdate, EndSynchronizedUpdate, EnterAlternateScreen, LeaveAlternateScreen,
};
use crossterm::{cursor, execute, queue};
use ratatui::backend::CrosstermBackend;
use ratatui::style::Color;
use ratatui::{Frame, Terminal};

/// Holds a whole frame, so that the terminal never shows half of one.
const BUFFER_BYTES: usize = 256 * 1024;

pub struct Tui {
    pub events: Receiver<Event>,
    /// Its own clean-up panics when the terminal has gone away.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    is_plain: bool,
}

impl Tui {
    pub fn enter() -> io::Result<Tui> {
        let terminal = Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(BUFFER_BYTES, io::stdout())))?;
        let (sender, events) = mpsc::channel();
        let is_plain = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let tui = Tui { events, terminal: ManuallyDrop::new(terminal), is_plain };
        terminal::enable_raw_mode()?;
        execute!(io::stdout(), EnterAlternateScreen, EnableMouseCapture)?;
        // Older Windows consoles lack it.
        let _ = execute!(io::stdout(), EnableBracketedPaste);
        // Listens for a change of size from now on, rather than from the thread's first read.
        event::poll(std::time::Duration::ZERO)?;
        std::thread::spawn(move || while event::read().is_ok_and(|event| sender.send(event).is_ok()) {});
        Ok(tui)
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        let is_plain = self.is_plain;
        queue!(self.terminal.backend_mut(), BeginSynchronizedUpdate)?;
        self.terminal.draw(|frame| {
            draw(frame);
            for cell in frame.buffer_mut().content.iter_mut().filter(|_| is_plain) {
                cell.set_fg(Color::Reset);
            }
        })?;
        execute!(self.terminal.backend_mut(), EndSynchronizedUpdate)
    }

    /// Asks the terminal to set the clipboard (OSC 52), which also works over SSH.
    pub fn copy(&mut self, text: &str) {
        let mut stdout = io::stdout();
        let _ = write!(stdout, "\x1b]52;c;{}\x07", BASE64.encode(text)).and_then(|()| stdout.flush());
    }
}

/// Also runs when a panic unwinds.
impl Drop for Tui {
    fn drop(&mut self) {
        let _ = execute!(io::stdout(), DisableBracketedPaste);
        let _ = execute!(io::stdout(), DisableMouseCapture, LeaveAlternateScreen, cursor::Show);
        let _ = terminal::disable_raw_mode();
    }
}
